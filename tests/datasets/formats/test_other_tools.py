"""The formats of drawing tools, tables and benchmarks, as their own descriptions give them."""

import json
from pathlib import Path

import numpy as np
import pytest
from made_datasets import add, assert_refused, read, write
from PIL import Image

from lookonce.geometry.masks import Window

BOX = [30, 10, 50, 30]


def region(kind="rectanglelabels", **value):
    value = value or {"x": 37.5, "y": 25, "width": 25, "height": 50, "rotation": 0}
    return {"type": kind, "original_width": 80, "original_height": 40, "value": value | {kind: ["car"]}}


def task(*regions, image="/data/upload/3/0a1b2c3d-a.png", **more):
    return {"data": {"image": image}, "annotations": [{"result": list(regions)}]} | more


def via(shape, attributes):
    return {"a.png99": {"filename": "a.png", "regions": [{"shape_attributes": shape, "region_attributes": attributes}]}}


def cvat(*shapes, labels=""):
    image = f'<image id="0" name="a.png" width="80" height="40">{"".join(shapes)}</image>'
    return f"<annotations><meta><task><labels>{labels}</labels></task></meta>{image}</annotations>"


RECTANGLE = {"name": "rect", "x": 30, "y": 10, "width": 20, "height": 20}
CVAT_BOX = '<box label="car" xtl="30" ytl="10" xbr="50" ybr="30" {}/>'
CREATEML = {"label": "car", "coordinates": {"x": 40, "y": 20, "width": 20, "height": 20}}
VIA_TITLES = "filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,region_attributes\n"
FILES = [
    ("CVAT", "annotations.xml", cvat(CVAT_BOX.format(""))),
    ("CVAT", "annotations.xml", cvat('<ellipse label="car" cx="40" cy="20" rx="10" ry="10"/>')),
    ("CVAT", "annotations.xml", cvat('<mask label="car" rle="0, 400" left="30" top="10" width="20" height="20"/>')),
    ("Label Studio", "export.json", [task(region())]),
    ("Label Studio", "export.json", [task(region(), image="/data/local-files/?d=elsewhere/images/a.png")]),
    ("Label Studio", "export.json", [task(region("ellipselabels", x=50, y=50, radiusX=12.5, radiusY=25))]),
    ("Label Studio", "export.json", [task(region(x=62.5, y=25, width=25, height=50, rotation=90))]),
    ("Label Studio", "min.json", [{"image": "s3://b/a.png", "label": [region() | region()["value"]]}]),
    ("VIA", "via_region_data.json", via(RECTANGLE, {"animal": "car"})),
    ("VIA", "p.json", {"_via_settings": {}, "_via_img_metadata": via(RECTANGLE, {"name": "x", "type": {"car": True}})}),
    ("VIA", "via.json", via({"name": "circle", "cx": 40, "cy": 20, "r": 10}, {"a": "car"})),
    (
        "VIA",
        "via.json",
        via({"name": "polygon", "all_points_x": [30, 50, 50], "all_points_y": [10, 10, 30]}, {"a": "car"}),
    ),
    (
        "VIA",
        "via.csv",
        VIA_TITLES + 'a.png,9,"{}",1,0,"' + json.dumps(RECTANGLE).replace('"', '""') + '","{""a"":""car""}"',
    ),
    ("CreateML", "_annotations.createml.json", [{"image": "a.png", "annotations": [CREATEML]}]),
    ("CreateML", "images/a.json", [{"imagefilename": "a.png", "annotation": [CREATEML]}]),
    ("KITTI", "label_2/a.txt", "car 0.00 0 -1.57 30.0 10.0 50.0 30.0 1.6 1.6 3.6 -0.6 1.7 46.7 -1.59\r\n"),
    ("KITTI", "labels/a.txt", "car 0 0 0 30 10 50 30 0 0 0 0 0 0 0 0.9"),
    ("VisDrone", "annotations/a.txt", "30,10,20,20,1,4,0,1,\n"),
    ("Keras-YOLO", "_annotations.txt", "/content/my data/a.png 30,10,50,30,0\n"),
    ("CSV", "labels.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,80,40,car,30,10,50,30"),
    ("CSV", "labels.csv", "images/a.png,30,10,50,30,car"),
    ("CSV", "labels.csv", "\ufeffImage;Label;X_min;Y_min;Width;Height\r\na.png;car;30,0;10;20;20\r\n"),
    ("CSV", "labels.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\na,car,0.375,0.625,0.25,0.75"),
    ("CSV", "labels.csv", "image,width,height,label,x_center,y_center,w,h\na.png,80,40,car,40,20,20,20"),
    ("CSV", "labels.csv", 'image_id,label,xywh\na,car,"[30.0, 10.0, 20.0, 20.0]"'),
    ("CSV", "labels.csv", '"a.png","30","10","50","30","car"'),
    ("CSV", "labels.csv", "a.png,car,30,10,50,30"),
    ("CSV", "labels.csv", "filename,class,x1,y1,x2,y2,x3,y3,x4,y4\na.png,car,30,10,50,12,48,30,32,28"),
    ("YOLO", "annotations/a.txt", "0 .5 .5 .25 .5"),
]


def add_one(file, content):
    add("set/images/a.png", f"set/{file}", content if isinstance(content, str) else json.dumps(content))


def only(source="set", **options):
    dataset = read(source, **options)
    [[sample]] = dataset.splits.values()
    return dataset, sample.objects


@pytest.mark.parametrize("with_yaml", [False, True])
@pytest.mark.parametrize(
    ("name", "file", "content"), FILES, ids=[f"{own[0]} {number}" for number, own in enumerate(FILES)]
)
def test_each_gives_the_same_box(name, file, content, with_yaml):
    add_one(file, content)
    write("set/classes.txt", "car")
    if with_yaml:
        write("set/data.yaml", "train: images\nnames: [car]")
    dataset, objects = only()
    assert (dataset.format, dataset.names[objects.classes[0]], dataset.findings.of_level("warning")) == (
        name,
        "car",
        [],
    )
    np.testing.assert_allclose(objects.boxes, [BOX], atol=1e-6)


def test_the_cases_that_were_unread(shared):
    for folder in sorted((shared.parent / "cases/unread-formats").iterdir()):
        for samples in read(folder).splits.values():
            assert [sample.objects.boxes.tolist() for sample in samples] == [[[24, 16, 72, 48]]], folder


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "image,x,y,w,h\na.png,30,15,10,10",
            "whether `x,y,w,h` is a top left corner and a size, or a centre and a size",
        ),
        (
            'image,bbox\na.png,"[10, 5, 30, 20]"',
            "in doubt whether `bbox` is a top left corner and a size, or two corners",
        ),
        ("a.png,0,3,12,30,20\na.png,1,5,20,35,38", "whether the class is the second column or the last"),
        ("image,width,height,xmin,ymin,x_end,y_end\na.png,80,40,3,1,20,20", "the box's size or the image's"),
        ("My boxes\nimage,xmin,ymin,xmax,ymax\na.png,1,2,3,4", "labels.csv: this table names the images"),
        ("photo_of,xmin,ymin,xmax,ymax\na.png,1,2,3,4", "which column names the image"),
        ("image,xmin,ymin,xmax,ymax\na.png,1,2,3", r"a row cannot be read[\s\S]*labels.csv:2"),
        ("image,xmin,ymin,xmax,ymax\na.png,1,2,,4", "a row cannot be read"),
        ("image,xmin,ymin,xmax,ymax\nb.png,1,2,3,4", "cannot be found"),
    ],
)
def test_a_table_that_leaves_doubt_is_refused(table, message):
    add_one("labels.csv", table)
    assert_refused(message)


def test_the_boxes_themselves_may_settle_a_tables_doubt():
    add_one("labels.csv", 'image_id,width,height,bbox\na,80,40,"[30, 10, 20, 20]"\na,80,40,"[0, 0, 9, 9]"\nb,80,40,')
    add("set/images/b.png")
    dataset = read()
    assert [sample.objects.boxes.tolist() for sample in dataset.splits["all"]] == [[BOX, [0, 0, 9, 9]], []]
    assert "only then do all boxes fit" in dataset.findings.describe(0)


def test_rotations_go_clockwise_about_the_tools_own_pivot():
    add_one("a.xml", cvat('<box label="car" xtl="30" ytl="15" xbr="50" ybr="25" rotation="30"/>', CVAT_BOX.format("")))
    np.testing.assert_allclose(only(task="obb")[1].rotated[0], [40, 20, 20, 10, np.pi / 6], atol=1e-4)
    write("set/e.json", json.dumps([task(region(x=37.5, y=25, width=25, height=25, rotation=30))]))
    centre = 30 + 10j + (10 + 5j) * np.exp(1j * np.pi / 6)
    np.testing.assert_allclose(
        only("set/e.json", task="obb")[1].rotated, [[centre.real, centre.imag, 20, 10, np.pi / 6]], atol=1e-4
    )


def test_grouped_rotated_boxes_stay_apart():
    add_one("a.xml", cvat(*(CVAT_BOX.format(f'rotation="{degrees}" group_id="1"') for degrees in (10, 40))))
    assert len(only(task="obb")[1]) == 2


def test_splits_come_from_a_tables_column_and_never_from_an_images_name():
    for name in ("bus_1", "train_1"):
        add(f"set/{name}.png", f"set/{name}.json", json.dumps([{"image": f"{name}.png", "annotations": [CREATEML]}]))
    assert [len(samples) for samples in read().splits.values()] == [2]
    write("set/all.csv", "image,split,xmin,ymin,xmax,ymax\nbus_1.png,train,1,2,9,9\ntrain_1.png,test,1,2,9,9")
    assert list(read("set/all.csv").splits) == ["train", "test"]


def test_json_min_has_a_row_for_each_annotation_and_for_each_task_without_one():
    made = {"id": 1, "image": "a.png", "annotation_id": 1}
    latest = made | {"updated_at": "2026", "label": [region() | region()["value"]]}
    add_one("min.json", [latest, made | {"updated_at": "2025"}, {"id": 2, "image": "b.png"}])
    assert only()[1].boxes.tolist() == [BOX]


def test_a_cvat_video_gives_its_frames():
    for frame in range(4):
        add(f"set/images/frame_{frame:06}.PNG")
    size = "<original_size><width>80</width><height>40</height></original_size>"
    meta = f"<meta><task><stop_frame>3</stop_frame></task>{size}</meta>"

    def track(*frames):
        boxes = (
            f'<box frame="{frame}" outside="{int(frame == 3)}" xtl="{frame}" ytl="0" xbr="9" ybr="9"/>'
            for frame in frames
        )
        write(
            "set/annotations.xml",
            f'<annotations>{meta}<track id="0" label="car">{"".join(boxes)}</track></annotations>',
        )

    track(1, 2, 3)
    assert [sample.objects.boxes[:, 0].tolist() for sample in read().splits["all"]] == [[], [1], [2], []]
    track(0, 3)
    assert_refused("only its key frames")


def test_cvat_skeletons_and_loose_keypoints():
    labels = "<label><name>car</name><type>skeleton</type></label>" + "".join(
        f"<label><name>{name}</name><type>points</type><parent>car</parent></label>"
        for name in ("left", "top", "right")
    )
    points = '<points label="right" points="50,30" occluded="1"/><points label="left" points="30,10"/>'
    hidden = '<points label="top" points="0,0" outside="1"/>'
    for shapes in (f'<skeleton label="car">{points}{hidden}</skeleton>', CVAT_BOX.format("") + points):
        add_one("annotations.xml", cvat(shapes, labels=labels))
        dataset, objects = only(task="pose")
        assert (dataset.names, dataset.keypoints.flip_index, objects.boxes.tolist()) == (("car",), (2, 1, 0), [BOX])
        assert objects.keypoints.tolist() == [[[30, 10, 2], [0, 0, 0], [50, 30, 1]]]


@pytest.mark.parametrize(("source", "is_unreviewed"), [("auto", True), ("file", True), ("semi-auto", False)])
def test_a_cvat_image_is_reviewed_once_a_person_has_changed_it(source, is_unreviewed):
    add_one(
        "annotations.xml", cvat('<tag label="model-labelled" source="manual"/>', CVAT_BOX.format(f'source="{source}"'))
    )
    assert read().splits["all"][0].unreviewed == is_unreviewed


def test_label_studio_takes_the_latest_annotation_and_no_unfinished_task_for_a_background():
    made = [{"result": [region()], "updated_at": "2026-02"}, {"result": [], "updated_at": "2026-01"}]
    skipped = [{"result": [], "was_cancelled": True}]
    tasks = [
        task(annotations=made),
        task(image="b.png", annotations=skipped),
        task(image="c.png", annotations=[], predictions=[7]),
    ]
    add_one("export.json", tasks)
    dataset, objects = only()
    assert objects.boxes.tolist() == [BOX] and "never submitted are left out (2 tasks)" in dataset.findings.describe(0)
    add_one("export.json", [task(region("brushlabels", rle=[0]))])
    assert_refused("brush masks")


def test_via_asks_which_attribute_is_the_class():
    add_one("via.json", via(RECTANGLE, {"colour": "red", "make": "car"}))
    assert_refused("in doubt which of the attributes colour, make")


def test_the_benchmarks_are_read_as_they_are_downloaded():
    rows = "Car 0 0 0 30 10 50 30 1 1 1 0 0 9 0\nDontCare -1 -1 -10 0 0 9 9 -1 -1 -1 -1000 -1000 -1000 -10"
    for number in range(30):
        for folder in ("training/image_2", "training/image_3", "testing/image_2"):
            add(f"kitti/{folder}/{number}.png", f"kitti/{folder[:-8]}/calib/{number}.txt", "P0:" + " 7.2" * 12)
        write(f"kitti/training/label_2/{number}.txt", rows)
    kitti = read("kitti")
    assert (kitti.names, list(kitti.splits), len(kitti.splits["train"])) == (("Car",), ["train"], 30)
    assert kitti.splits["train"][0].objects.is_crowd.tolist() == [False, True]

    for split in ("train", "val", "test-dev"):
        add(
            f"set/VisDrone2019-DET-{split}/images/a.png",
            f"set/VisDrone2019-DET-{split}/annotations/a.txt",
            "30,10,20,20,1,9,0,0\n0,0,9,9,0,0,0,0",
        )
    add("set/VisDrone2019-DET-test-challenge/images/b.png")
    drone = read()
    assert [len(samples) for samples in drone.splits.values()] == [1, 1, 1]
    objects = drone.splits["test"][0].objects
    assert [drone.names[number] for number in objects.classes[~objects.is_crowd]] == ["bus"]


def save(path, values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


@pytest.mark.parametrize("kind", ["ids", "16 bits", "colours", "black and white", "a file each", "VOC"])
def test_png_masks(kind):
    ids = np.zeros((40, 80), np.uint8)
    ids[10:30, 30:50], ids[32:36, 60:80] = 1, 2
    add("set/JPEGImages/a.png")
    if kind == "a file each":
        for number in (1, 2):
            save(f"set/masks/{number}.png", (ids == number) * np.uint8(255))
    elif kind == "VOC":
        save("set/SegmentationObject/a.png", np.dstack([ids * 64] * 3))
        save("set/SegmentationClass/a.png", (ids > 0)[..., None] * np.array([250, 50, 83], np.uint8))
        write("set/labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncar:250,50,83::\n")
    else:
        values = {"ids": ids, "16 bits": ids * np.uint16(300), "colours": np.dstack([ids, ids * 9, ids * 0])}
        save("set/PedMasks/a_mask.png", values.get(kind, (ids > 0) * np.uint8(255)))
    dataset, objects = only(task="segment")
    assert (dataset.names, objects.boxes.tolist()) == (("car" if kind == "VOC" else "object",), [BOX, [60, 32, 80, 36]])
    assert (objects.masks[1].over(Window(0, 0, 80, 40)) == (ids == 2)).all()


def test_masks_of_classes_and_soft_masks_are_refused():
    add("set/images/a.png")
    save("set/masks/a.png", np.tile(np.array([0, 1, 0, 2], np.uint8).repeat(5), (40, 4)))
    assert_refused("objects or classes")
    save("set/masks/a.png", np.random.default_rng(0).integers(0, 255, (40, 80), np.uint8))
    assert_refused("soft edges")
