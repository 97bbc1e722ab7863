package output

import (
	"bytes"
	"encoding/json"
)

// appendWithFields appends a line of JSON Lines with further fields at the start of its object.
// A line that is no object becomes the text of a last field, "line".
func appendWithFields(dst, line []byte, names, values []string) []byte {
	if len(names) == 0 {
		return append(dst, line...)
	}
	dst = append(dst, '{')
	for i, name := range names {
		dst = append(appendJSONString(dst, name), ':')
		dst = append(appendJSONString(dst, values[i]), ',')
	}
	rest, isObject := bytes.CutPrefix(bytes.TrimSpace(line), []byte{'{'})
	if !isObject || !json.Valid(line) {
		return append(appendJSONString(append(dst, `"line":`...), string(line)), '}')
	}
	if bytes.TrimSpace(rest)[0] == '}' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, rest...)
}

func appendJSONString(dst []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // no string fails
	return append(dst, quoted...)
}
