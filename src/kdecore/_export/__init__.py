"""Files for GIS tools."""
