"""The command line. It calls only the public API, and imports it late so that --help is quick."""
