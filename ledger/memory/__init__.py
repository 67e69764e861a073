"""Operations on memories: writing, recall, fitness, relations, corrections and forgetting."""
