from lookonce import YOLO

model = YOLO("yolov8n.pt")
results = model(["photo.jpg"])

for result in results:
    print(len(result.boxes), "objects in an image of shape", result.orig_shape)
    print(result.masks, result.keypoints, result.probs, result.obb)
    result.save(filename="result.jpg")
