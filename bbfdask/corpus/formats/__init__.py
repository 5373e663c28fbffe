"""One module for each format of corpus. Each has `recognises(request)` and `read(request)`, and a line in
`reading.FORMATS`.
"""
