package nodetree

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Node is a structure, a list or a token. The zero Node stands for a missing
// field or a null pointer, and reads as empty, zero and false.
type Node struct {
	tree  *tree
	index int32
}

// Exists reports whether n is not the zero Node.
func (n Node) Exists() bool { return n.tree != nil }

// TreeSize returns the bytes of memory that the whole of n's tree takes.
func (n Node) TreeSize() int {
	const entrySize = 20
	if n.tree == nil {
		return 0
	}
	return len(n.tree.text) + entrySize*cap(n.tree.entries)
}

func (n Node) text() string {
	if n.tree == nil {
		return ""
	}
	e := &n.tree.entries[n.index]
	return n.tree.text[e.from:e.to]
}

// FieldName returns the name of the field that holds n, if one does.
func (n Node) FieldName() string {
	e := &n.tree.entries[n.index]
	return n.tree.text[e.nameFrom:e.nameTo]
}

// Tag returns the type of a structure, such as QUERY, and otherwise "".
func (n Node) Tag() string {
	text := n.text()
	if text == "" || text[0] != '{' {
		return ""
	}
	return text[1:tokenEnd(text, 1)]
}

func (n Node) orZero() Node {
	if n.text() == "<>" {
		return Node{}
	}
	return n
}

// Children yields the fields of a structure or the items of a list.
func (n Node) Children() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		if n.tree == nil {
			return
		}
		entries := n.tree.entries
		for i := n.index + 1; i < entries[n.index].next && yield(Node{n.tree, i}); i = entries[i].next {
		}
	}
}

// Structures yields n and the structures at any depth below it, parents first.
func (n Node) Structures() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		if n.tree == nil {
			return
		}
		for i := n.index; i < n.tree.entries[n.index].next; i++ {
			if n.tree.text[n.tree.entries[i].from] == '{' && !yield(Node{n.tree, i}) {
				return
			}
		}
	}
}

// Field returns a field of a structure.
func (n Node) Field(name string) Node {
	for child := range n.Children() {
		if child.FieldName() == name {
			return child.orZero()
		}
	}
	return Node{}
}

// List returns the items of a field.
func (n Node) List(name string) []Node { return slices.Collect(n.Field(name).Children()) }

// Int returns a field that is a number.
func (n Node) Int(name string) int { return n.Field(name).Number() }

// OID returns a field that is an OID.
func (n Node) OID(name string) uint32 { return uint32(n.Int(name)) }

// Bool returns a field that is a flag.
func (n Node) Bool(name string) bool { return n.Field(name).text() == "true" }

// Name returns a field that is a word or a name.
func (n Node) Name(name string) string { return n.Field(name).Word() }

// Ints returns a field that is a list or a set of integers or OIDs.
func (n Node) Ints(name string) (numbers []int) {
	for i, item := range n.List(name) {
		// The first item is a letter for the kind of list.
		if i > 0 {
			numbers = append(numbers, item.Number())
		}
	}
	return numbers
}

// Number returns the value of a token, or 0 if it is not an integer.
func (n Node) Number() int {
	if n.tree == nil {
		return 0
	}
	number, _ := strconv.Atoi(n.text())
	return number
}

// Word returns a token without its quotes and escapes.
func (n Node) Word() string {
	text := n.text()
	if len(text) >= 2 && text[0] == '"' {
		text = text[1 : len(text)-1]
	}
	if !strings.Contains(text, `\`) {
		return text
	}
	word := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		word = append(word, text[i])
	}
	return string(word)
}

// Datum returns the bytes of a constant as they lie in the server's memory.
func (n Node) Datum() []byte {
	_, list, _ := strings.Cut(n.Field("constvalue").text(), "[")
	datum := make([]byte, 0, len(list)/2)
	for word := range strings.FieldsSeq(strings.TrimSuffix(list, "]")) {
		number, _ := strconv.Atoi(word)
		datum = append(datum, byte(number))
	}
	return datum
}

// Datum is the value of a constant.
type Datum struct {
	// Length is that of the type, or -1 if it varies.
	Length int
	Bytes  []byte
}

// WithDatums returns a copy of n's tree in which some constants have other values.
func (n Node) WithDatums(datums map[Node]Datum) (Node, error) {
	text, done := make([]byte, 0, len(n.tree.text)+256), int32(0)
	for _, constant := range slices.SortedFunc(maps.Keys(datums), func(a, b Node) int { return int(a.index - b.index) }) {
		value, datum := n.tree.entries[constant.Field("constvalue").index], datums[constant]
		if datum.Length < 0 {
			datum.Length = len(datum.Bytes)
		}
		text = append(strconv.AppendInt(append(text, n.tree.text[done:value.from]...), int64(datum.Length), 10), " [ "...)
		for _, b := range datum.Bytes {
			text = append(strconv.AppendInt(text, int64(b), 10), ' ')
		}
		text, done = append(text, ']'), value.to
	}
	return parse(string(append(text, n.tree.text[done:]...)))
}

// isPosition reports whether a field holds a place in the statement's text.
func isPosition(name string) bool {
	return strings.HasSuffix(name, "location") || name == "list_start" || name == "list_end" || name == "stmt_len"
}

// Equal reports whether two trees mean the same, however they were spelled.
func (n Node) Equal(other Node) bool {
	if n.tree == nil || other.tree == nil {
		return n.tree == other.tree
	}
	size := n.tree.entries[n.index].next - n.index
	if size != other.tree.entries[other.index].next-other.index {
		return false
	}
	for i := range size {
		a, b := Node{n.tree, n.index + i}, Node{other.tree, other.index + i}
		name := a.FieldName()
		switch {
		case a.Tag() != b.Tag() || a.tree.entries[a.index].next-a.index != b.tree.entries[b.index].next-b.index:
			return false
		case a.tree.entries[a.index].next > a.index+1 || a.text() == b.text():
		case !isPosition(name) && !strings.HasSuffix(name, "format") && !strings.HasSuffix(name, "nosyn"):
			return false
		}
	}
	return true
}

// Format writes n for the server to read, with no places in the statement's
// text. If replace gives a text for a structure below n, that stands for it.
func (n Node) Format(replace func(Node) (string, bool)) string {
	var out strings.Builder
	n.format(&out, replace)
	return out.String()
}

func (n Node) format(out *strings.Builder, replace func(Node) (string, bool)) {
	entries := n.tree.entries
	done := entries[n.index].from
	for child := range n.Children() {
		out.WriteString(n.tree.text[done:entries[child.index].from])
		done = entries[child.index].to
		if isPosition(child.FieldName()) {
			out.WriteString("-1")
			continue
		}
		if child.Tag() != "" {
			if text, ok := replace(child); ok {
				out.WriteString(text)
				continue
			}
		}
		child.format(out, replace)
	}
	out.WriteString(n.tree.text[done:entries[n.index].to])
}
