"""The words of `benchmarks.words`. `SCENES` and `OBJECTS` were written before any result was seen, and never change."""

SCENES = {
    "coast": "a coast",
    "forest": "a forest",
    "highway": "a highway",
    "insidecity": "the inside of a city",
    "mountain": "a mountain",
    "opencountry": "open country",
    "street": "a street",
    "tallbuilding": "a tall building",
}
SCENE_NAMES = {name: name for name in SCENES}
# These were reworded after a look at the teacher's mistakes on the training split. They give the rival its best case.
REWORDED_SCENES = SCENES | {
    "coast": "a sea coast",
    "insidecity": "building facades in a city",
    "opencountry": "fields in the open countryside",
    "street": "a city street",
    "tallbuilding": "a skyscraper",
}
OBJECTS = {
    "aeroplane": "an aeroplane",
    "bicycle": "a bicycle",
    "bird": "a bird",
    "boat": "a boat",
    "bottle": "a bottle",
    "bus": "a bus",
    "car": "a car",
    "cat": "a cat",
    "chair": "a chair",
    "cow": "a cow",
    "diningtable": "a dining table",
    "dog": "a dog",
    "horse": "a horse",
    "motorbike": "a motorbike",
    "person": "a person",
    "pottedplant": "a potted plant",
    "sheep": "a sheep",
    "sofa": "a sofa",
    "train": "a train",
    "tvmonitor": "a TV monitor",
}
