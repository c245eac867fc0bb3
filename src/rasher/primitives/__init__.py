"""The primitive functions, a file for each family. Importing `everything` defines them all."""
