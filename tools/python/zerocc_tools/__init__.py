"""The parts of zerocc that need Python packages: tokenising, fetching, converting and exporting."""

# As in the top CMakeLists.txt; a test compares them.
__version__ = "0.1.0"
