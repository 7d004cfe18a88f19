from lookonce import YOLO

model = YOLO("yolov8n.pt")
model.to("cpu")
result = model.predict(source="photo.jpg", imgsz=640, conf=0.6, iou=0.45)[0]

corners = result.boxes.xyxy.cpu().numpy().astype(int)
classes = result.boxes.cls.int().cpu().tolist()
print(corners.shape, classes)

for box in result.boxes.cpu().numpy():
    x1, y1, x2, y2 = box.xyxy[0].astype(int)
    print(result.names[int(box.cls[0])], result.orig_img[y1:y2, x1:x2].ndim)
for *_, score, number in result.boxes.data.tolist():
    print(int(number), round(score, 1))
print(len(result.boxes[result.boxes.conf > 0.8]))
