package cli

import (
	"errors"
	"fmt"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/keys"
)

// withParents returns a lookup that also finds a name if a domain above it is in the filter.
func withParents(has hasBatch, keyType filterstore.KeyType) (hasBatch, error) {
	domains, err := keys.New(string(keyType))
	if err != nil {
		return nil, err
	}
	if !domains.HasParents() {
		return nil, fmt.Errorf("--subdomains needs a filter that was created with --keys domain, and this one has %s keys", keyType)
	}
	return func(dst []bool, names [][]byte) ([]bool, error) {
		answers, err := has(dst, names)
		if err != nil {
			return answers, err
		}
		const step = 4096 // names, whose parents are looked up together
		var parents [][]byte
		var children []int // for each parent, the index of the name below it
		var found []bool
		for start := 0; start < len(names); start += step {
			parents, children = parents[:0], children[:0]
			for i := start; i < min(start+step, len(names)); i++ {
				if !answers[i] {
					parents = domains.AppendParents(parents, names[i])
				}
				for len(children) < len(parents) {
					children = append(children, i)
				}
			}
			found, err = has(found, parents)
			if bad, ok := errors.AsType[*filterstore.KeyError](err); ok {
				bad.Index = children[bad.Index]
			}
			if err != nil {
				return answers, err
			}
			for i, child := range children {
				answers[child] = answers[child] || found[i]
			}
		}
		return answers, nil
	}, nil
}
