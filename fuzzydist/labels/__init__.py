"""What people, files and the teacher have said of images: the log, and importing into it."""
