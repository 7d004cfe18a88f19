import csv

from lookonce import YOLO


def report(trainer):
    print("finished epoch", trainer.epoch)


model = YOLO("yolov8n.yaml").load("yolov8n.pt")
model.add_callback("on_train_epoch_end", report)
results = model.train(data="cells/data.yaml", epochs=2, imgsz=96, batch=16, workers=0, name="cells", plots=False)
print(model.val().box.map >= 0)

best = YOLO(f"{results.save_dir}/weights/best.pt")
print(best.names, len(best("photo.jpg")))
with open(f"{results.save_dir}/results.csv") as file:
    print(next(csv.reader(file)))
