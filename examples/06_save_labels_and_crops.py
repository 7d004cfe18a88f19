from pathlib import Path

from lookonce import YOLO

model = YOLO("yolov8n.pt")
results = model.predict("photo.jpg", conf=0.6, save=True, save_txt=True, save_conf=True, save_crop=True, line_width=2)

folder = Path(results[0].save_dir)
print(sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*")))
print([len(line.split()) for line in (folder / "labels" / "photo.txt").read_text().splitlines()])
