package render

import (
	"sync"

	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// Draws lets several renders of one chart get the same random values, keys,
// certificates and times, so that their results differ only by their inputs. A
// function call returns its earlier result if it has the same arguments, template line
// and chain of includes. That also holds for [ChartOptions.Funcs], whose map arguments
// are not compared, and for [PostRenderer.Text] and the digests of [PinImages].
//
// The zero value is ready to use, and is safe for concurrent use. It holds secrets, so
// never share it between releases.
type Draws struct {
	shared engine.Draws
	texts  sync.Map // the results of repeat
}

// repeat returns what draw gave for an equal key before, and calls it otherwise.
// d may be nil.
func repeat(d *Draws, key any, draw func() (string, error)) (string, error) {
	if d == nil {
		return draw()
	}
	text, found := d.texts.Load(key)
	if !found {
		drawn, err := draw()
		if err != nil {
			return "", err
		}
		text, _ = d.texts.LoadOrStore(key, drawn)
	}
	return text.(string), nil
}
