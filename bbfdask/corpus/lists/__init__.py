"""Trial, enrolment and background lists: reading, checking, making and writing them."""
