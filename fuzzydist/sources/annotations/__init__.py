"""Object annotations (COCO, YOLO and Pascal VOC), as sources and as label files."""
