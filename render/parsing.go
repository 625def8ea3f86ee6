package render

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

const (
	// documentBytes is about the memory that a document takes besides its tree.
	documentBytes = 1024
	// largeDocument is the length from which documents are parsed one at a time.
	largeDocument = 256 << 10
	// fileMemory bounds the parsed form of files that no template wrote, unless
	// that is at most fileGrowth times their size.
	fileMemory = 256 << 20
	fileGrowth = 6
)

// parseBudget bounds the memory that the documents of one source take when
// parsed. It is safe for concurrent use.
type parseBudget struct {
	limits engine.Limits // Items and Memory; Items is 0 if no option sets them
	used   atomic.Int64
	large  sync.Mutex
}

// parseWorkers is few, since even a short document can take 100 MB to parse.
func parseWorkers() int { return min(runtime.GOMAXPROCS(0), 4) }

// fileBudget is the budget for files of so many bytes.
func fileBudget(size int) *parseBudget {
	return &parseBudget{limits: engine.Limits{Memory: max(fileMemory, fileGrowth*size)}}
}

func (b *parseBudget) take(bytes int) error {
	if b.used.Add(int64(bytes)) <= int64(b.limits.Memory) {
		return nil
	}
	err := limit.Exceeded("the memory for the parsed documents, in bytes,", b.limits.Memory)
	if b.limits.Items > 0 {
		err.Limit = "Memory"
	}
	return err
}

func (b *parseBudget) decode(text string) (any, error) {
	if len(text) >= largeDocument {
		b.large.Lock()
		defer b.large.Unlock()
	}
	if err := b.take(0); err != nil {
		return nil, err
	}
	tree, err := b.limits.DecodeYAML(asStored(text), yamltree.Integers)
	if err != nil {
		return nil, err
	}
	return tree, b.take(engine.Weight(tree))
}

// asStored adds the newline that ends a document in a manifest.
func asStored(text string) []byte {
	return append(append(make([]byte, 0, len(text)+1), text...), '\n')
}

func decodeText(text string) (any, error) { return yamltree.Decode(asStored(text), yamltree.Integers) }
