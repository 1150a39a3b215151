"""Annotations of images, such as COCO, YOLO and Pascal VOC, as sources and as label files."""
