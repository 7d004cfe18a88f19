from lookonce import YOLO

model = YOLO("yolov8n.pt")
metrics = model.val(data="coco/data.yaml", imgsz=320, batch=8, device="cpu", plots=False)

print(metrics.box.map50 > metrics.box.map75 > 0.2, metrics.box.map > 0.2, metrics.box.mp > 0.2, metrics.box.mr > 0.2)
print(len(metrics.box.maps), list(metrics.results_dict))
print([model.names[int(number)] for number in metrics.box.ap_class_index[:3]])
