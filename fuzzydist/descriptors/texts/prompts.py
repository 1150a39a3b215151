"""The sentences that a description is put into, and the everyday things that set the scale of a match."""

# The mean of several sentences is steadier than any one of them, most of all for a vague description.
TEMPLATES = ("this is a photo of {}.", "a photo with {} in it.", "{}")

# Only the mean and the spread of an image's matches to these are used. None of them is a class, or competes with one.
_REFERENCE = """
    a man, a woman, a child, a crowd, a face, a hand, a wedding, a football match, a concert, a meeting, a dancer, a
    soldier, an animal, a pet, a farm animal, a wild animal, a fish, an insect, a reptile, a monkey, a deer, a
    rabbit, a bear, an elephant, a duck, a pig, a flower, a tree, a leaf, grass, a mushroom, a garden, a field, a
    desert, a lake, a river, the sea, the sky, snow, rocks, a sunset, a landscape, a house, a church, a bridge, a
    factory, a shop, a village, a town, a road, a car park, a harbour, a station, an airport, a stadium, a ruin, a
    wall, a building, a kitchen, a bedroom, a living room, an office, a bathroom, a classroom, a restaurant, a
    warehouse, a door, a staircase, a vehicle, a lorry, a tractor, a ship, an engine, a machine, a tool, a computer,
    a phone, a camera, a lamp, a clock, a bed, a shelf, furniture, a box, a bag, a book, a toy, a guitar, a cup, a
    shoe, a dress, jewellery, a sign, a statue, rubbish, a meal, fruit, vegetables, bread, a cake, a drink, a
    document, a screenshot, a chart, a map, a logo, a painting, a cartoon, handwriting, an X-ray, cells under a
    microscope, a satellite view, a metal surface, fabric, wood, a pattern, a blur, darkness, stars, fire,
    something, an object
"""
REFERENCE = tuple(" ".join(text.split()) for text in _REFERENCE.split(","))
