from pathlib import Path

from lookonce import YOLO

model = YOLO("yolov8n.pt")
model.fuse()

for result in model.predict("photos", classes=[0, 56], conf=0.6, stream=True, verbose=False):
    counts = {model.names[int(number)]: int((result.boxes.cls == number).sum()) for number in result.boxes.cls.unique()}
    print(Path(result.path).name, counts)
