import json

from PIL import Image

from lookonce import YOLO

model = YOLO("yolov8n.pt")
result = model(Image.open("photo.jpg"), conf=0.6)[0]

picture = Image.fromarray(result.plot(line_width=1, conf=False)[..., ::-1])
print(picture.size)
for entry in json.loads(result.to_json()):
    print(entry["name"], entry["class"], sorted(entry), sorted(entry["box"]))
print(sorted(result.speed))
