import cv2
import supervision

from lookonce import YOLO

model = YOLO("yolov8n.pt")
image = cv2.imread("photo.jpg")
detections = supervision.Detections.from_ultralytics(model(image)[0])
detections = detections[detections.confidence > 0.6]

annotated = supervision.BoxAnnotator().annotate(image.copy(), detections)
annotated = supervision.LabelAnnotator().annotate(annotated, detections)
print(detections.class_id.tolist(), detections["class_name"].tolist(), annotated.shape)
