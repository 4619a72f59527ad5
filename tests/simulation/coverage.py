def never_reached(c):
    return []
