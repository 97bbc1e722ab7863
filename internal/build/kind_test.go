package build

import (
	"errors"
	"testing"

	"github.com/filterstore/filterstore/internal/codec/static"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
)

func newTestRecord(t *testing.T, kind *Kind) *format.Filter {
	settings, err := Config[string, string]{Kind: kind.Name, Capacity: 1000}.Settings()
	must(t, err)
	return NewRecord("f", settings)
}

func TestKindsRefuseEachOthersLayers(t *testing.T) {
	layers := map[*Kind]format.Layer{
		Bloom:  FirstBloomLayer(newTestRecord(t, Bloom).Goal(), 8),
		Static: {Static: static.ShapeFor(newTestRecord(t, Static).Goal().Budget())},
	}
	for _, kind := range kinds {
		for maker, layer := range layers {
			r := newTestRecord(t, kind)
			r.Layers = []format.Layer{layer}
			got, err := KindOf("catalog", r)
			if maker == kind && got != kind || maker != kind && !errors.Is(err, damage.ErrCorrupt) {
				t.Errorf("a %s layer in a %s filter: %v", maker.Name, kind.Name, err)
			}
		}
	}
}

func TestNewerCodecIsRefused(t *testing.T) {
	for _, kind := range kinds {
		r := newTestRecord(t, kind)
		r.Codec++
		if _, err := KindOf("catalog", r); !errors.Is(err, damage.ErrVersion) {
			t.Errorf("%s: got error %v", kind.Name, err)
		}
	}
}
