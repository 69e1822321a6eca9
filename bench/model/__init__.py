"""A whole model beside Transformers and llama.cpp."""
