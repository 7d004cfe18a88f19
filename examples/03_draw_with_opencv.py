import math

import cv2

from lookonce import YOLO

model = YOLO("yolov8n.pt")
image = cv2.imread("photo.jpg")

for result in model(image, stream=True, conf=0.6):
    for box in result.boxes:
        x1, y1, x2, y2 = map(int, box.xyxy[0])
        confidence = math.ceil(box.conf[0] * 10) / 10
        label = f"{model.names[int(box.cls[0])]} {confidence}"
        cv2.rectangle(image, (x1, y1), (x2, y2), (255, 0, 255), 2)
        cv2.putText(image, label, (x1, y1 - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 0, 255), 1)
        print(label)
print(cv2.imwrite("drawn.jpg", image))
