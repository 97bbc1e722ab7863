package redisfilter

import (
	"cmp"
	"iter"
	"math"
	"net/url"
	"sort"
	"strconv"

	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/format"
)

// layoutVersion covers the names of a filter's Redis keys and all that they hold
// beside its record. Every later layout must keep it in the field "layout" of
// the settings key, and change the stamp there, so that this one stands back.
const layoutVersion = 1

// A shard is one Redis string: up to shardPages consecutive pages of a segment,
// then a trailer. That keeps it just within 4 MiB, a size class of Redis's allocator.
const shardPages = 1023

const (
	keyPrefix      = "filterstore:{"
	settingsSuffix = "}:settings"
)

// place is where a filter's Redis keys are. All but the shards share a slot.
type place struct {
	*Store
	name   string
	prefix string // of every key; it opens a hash tag

	settings  string // a hash: see view
	inventory string // a hash of every segment that may have shards, and liveField
	lease     string

	// Each handle has a place of its own, which it shares with those from InRegion.
	credit      credit
	witness     witness
	ignoresMark bool // whether it works on a filter that is marked as having lost adds
}

// liveField holds the filter's ID. It tells lost settings from a free name.
const liveField = "live"

func (s *Store) place(name string) *place {
	// Escaping leaves no brace, colon or wildcard. Redis ignores an empty hash tag.
	prefix := keyPrefix + cmp.Or(url.QueryEscape(name), "%")
	return &place{
		Store: s, name: name, prefix: prefix,
		settings: prefix + settingsSuffix, inventory: prefix + "}:inventory", lease: prefix + "}:lease",
	}
}

// headKeys are the KEYS of the scripts that change a filter's settings.
func (p *place) headKeys() []string { return []string{p.settings, p.inventory, p.lease} }

const idBase = 36

func idText(id uint64) string { return strconv.FormatUint(id, idBase) }

// shardKeys names the shards of a segment, each with a hash tag of its own.
func (p *place) shardKeys(segment string, pages int) (keys []string) {
	for n := 0; n*shardPages < pages; n++ {
		keys = append(keys, p.prefix+":"+segment+":"+strconv.Itoa(n)+"}")
	}
	return keys
}

type shard struct {
	key   string
	name  string // the part of key that differs among a filter's shards
	arg   any    // key, boxed once for all commands
	size  int    // of its pages, in bytes
	limit int    // it takes new keys while it has used less room than this
	seen  *seenState
}

type layer struct {
	bloom.Layer
	shards     []shard
	perSegment int
}

func (p *place) newLayer(settings *format.Settings, r format.Layer) layer {
	l := layer{Layer: r.Bloom, perSegment: (r.Bloom.Pages + shardPages - 1) / shardPages}
	limits := make([]int, l.perSegment)
	for n := range limits {
		limits[n] = l.shardLimit(settings, l.shardShape(n))
	}
	for _, segment := range r.Segments {
		for n, key := range p.shardKeys(idText(segment.File), l.Pages) {
			l.shards = append(l.shards, shard{
				key: key, name: key[len(p.prefix)+1 : len(key)-1], arg: key,
				size: int(l.shardShape(n).Bytes()), limit: limits[n], seen: new(seenState),
			})
		}
	}
	return l
}

// shardShape describes the layer's n-th shard as if it were a layer.
func (l *layer) shardShape(n int) bloom.Shape {
	return bloom.Shape{Segments: 1, Pages: min(shardPages, l.Pages-n%l.perSegment*shardPages), Lines: l.Lines}
}

func (l *layer) shardLimit(settings *format.Settings, part bloom.Shape) int {
	// Keys fall unevenly, and one full shard ends a layer, so each gets some
	// standard deviations above its share. One that is the whole gets none.
	shareOf := func(keys uint64, pages int, deviations float64) float64 {
		fraction := float64(part.Pages) / float64(pages)
		share := float64(keys) * fraction
		return math.Ceil(share + deviations*math.Sqrt(share*(1-fraction)))
	}
	if settings.Fixed {
		return int(min(shareOf(settings.Capacity, l.Pages*l.Segments, 5), math.MaxInt32))
	}
	keys := uint64(shareOf(l.Limit, l.Pages, 4))
	tooMany := sort.Search(int(part.Bytes())*8, func(bits int) bool { return part.Keys(uint64(bits)) > keys })
	return tooMany - 8*l.Lines
}

// locate returns the shard of a value, and the offset of its page there.
func (l *layer) locate(value uint64) (shard, offset int) {
	segment, page := l.Locate(value)
	return segment*l.perSegment + page/shardPages, page % shardPages * bloom.PageSize
}

func shardsOf(layers ...layer) iter.Seq[*shard] {
	return func(yield func(*shard) bool) {
		for _, l := range layers {
			for i := range l.shards {
				if !yield(&l.shards[i]) {
					return
				}
			}
		}
	}
}
