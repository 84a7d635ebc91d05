// Package yamlnode reads a user's YAML as nodes, which keep their lines and comments. It adds what
// the library leaves out then: the line of every syntax error, and the check of a mapping's keys.
package yamlnode

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

// maxMarks bounds the memory that parsing takes. A value costs hundreds of bytes, and needs one mark at least.
const maxMarks = 500_000

// ErrTooLarge is for a text that is refused before it is parsed.
var ErrTooLarge = errors.New("the file has more than the limit of 500,000 commas, colons, brackets and dashes; is it the right one?")

// Decode returns a node for each document. It expands no alias. Give its error to Explain.
func Decode(data []byte) ([]*yaml.Node, error) {
	marks := 0
	for _, mark := range []string{",", ":", "[", "{", "? ", "- ", "-\t", "-\n", "-\r", "?\t", "?\n", "?\r"} {
		marks += bytes.Count(data, []byte(mark))
	}
	if marks > maxMarks {
		return nil, ErrTooLarge
	}
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		document := new(yaml.Node)
		err := decoder.Decode(document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}
