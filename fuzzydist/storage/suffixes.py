"""The extensions by which images are listed."""

_RAW = "dng cr2 cr3 crw nef nrw arw sr2 srf raf orf rw2 rwl pef srw 3fr fff iiq erf kdc dcr mef mos mrw"
IMAGE_SUFFIXES = tuple(".jpg .jpeg .png .webp .tif .tiff .bmp .gif .avif .heic .heif .hif .jpe .jfif".split())  # noqa: SIM905
RAW_SUFFIXES = tuple(f".{each}" for each in _RAW.split())
