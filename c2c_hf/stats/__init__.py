"""The statistics that cleaning and training share."""
