"""One module for each format of corpus. Each declares a `FORMAT`, and has one line in `reading.FORMATS`."""
