"""Videos. Each is a container whose members are some of its frames, with keys such as `clip.mp4#t=12.5`."""
