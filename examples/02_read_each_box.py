from lookonce import YOLO

model = YOLO("yolov8n.pt")
result = model.predict("photo.jpg", conf=0.6)[0]

for box in result.boxes:
    corners = [round(value) for value in box.xyxy[0].tolist()]
    name = result.names[box.cls[0].item()]
    print(name, corners, round(box.conf[0].item(), 1), int(box.cls), f"{float(box.conf):.1f}")
