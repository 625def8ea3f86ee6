package lint

import (
	"github.com/fairlead-sdk/fairlead/internal/spelling"
)

// maxWord bounds the names that are compared, in time that grows with the square of it.
const maxWord = 128

// slip returns the candidate that word is a slip of the pen for, or "".
func slip(word string, candidates []string) string {
	if len(word) > maxWord {
		return ""
	}
	near := spelling.Nearest(word, candidates, 1)
	if len(near) == 0 || len(near[0]) > len(word)+2 {
		return ""
	}
	return near[0]
}

// nearest is slip that also accepts a longer name, or one with the same stem,
// as replicaCount is for replicas.
func nearest(word string, candidates []string) string {
	if len(word) > maxWord {
		return ""
	}
	return spelling.Closest(word, candidates)
}
