package main

import (
	"maps"
	"regexp/syntax"
	"slices"
)

// maxLength is the longest national number in the metadata.
const maxLength = 17

// A shape is all that the table keeps of a number.
type shape struct {
	head   string // the first two digits
	length int
}

func shapeOf(number string) shape { return shape{number[:min(2, len(number))], len(number)} }

// shapes returns each shape that pattern matches, with a number that has it.
func shapes(pattern string) map[shape]string {
	if pattern == "" || pattern == "NA" {
		return nil
	}
	samples := func(numbers []string) map[shape]string {
		found := map[shape]string{}
		for _, number := range numbers {
			found[shapeOf(number)] = number
		}
		return found
	}
	e := expander{thin: func(numbers []string) []string { return slices.Sorted(maps.Values(samples(numbers))) }}
	return samples(e.expand(parse(pattern)))
}

// prefixes returns all that pattern matches, with x for any digit. The capture
// group numbered skip holds the number itself and is left out.
func prefixes(pattern string, skip int) []string {
	e := expander{skip: skip, wildcard: true, thin: func(all []string) []string { return all }}
	return e.expand(parse(pattern))
}

// parse panics on a bad pattern: the metadata is compiled in.
func parse(pattern string) *syntax.Regexp {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		panic(err)
	}
	return re.Simplify()
}

// An expander lists the strings that a finite pattern matches.
type expander struct {
	skip     int                     // capture group to treat as empty
	wildcard bool                    // write \d as x
	thin     func([]string) []string // keeps partial results few
}

func (e expander) expand(re *syntax.Regexp) (all []string) {
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpEndText:
		return []string{""}
	case syntax.OpLiteral:
		return []string{string(re.Rune)}
	case syntax.OpCharClass:
		for span := range slices.Chunk(re.Rune, 2) {
			for r := span[0]; r <= span[1]; r++ {
				all = append(all, string(r))
			}
		}
		if e.wildcard && len(all) == 10 {
			return []string{"x"}
		}
	case syntax.OpCapture:
		if re.Cap == e.skip {
			return []string{""}
		}
		return e.expand(re.Sub[0])
	case syntax.OpQuest:
		all = append([]string{""}, e.expand(re.Sub[0])...)
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			all = append(all, e.expand(sub)...)
		}
	case syntax.OpConcat:
		all = []string{""}
		for _, sub := range re.Sub {
			var longer []string
			for _, tail := range e.expand(sub) {
				for _, head := range all {
					longer = append(longer, head+tail)
				}
			}
			all = e.thin(longer)
		}
	default:
		panic("unsupported pattern " + re.String())
	}
	return e.thin(all)
}
