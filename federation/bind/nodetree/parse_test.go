package nodetree

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// wrap breaks lines as the server does when it logs a tree.
func wrap(text string) (logged string) {
	for len(text) > lineLength {
		end, next := lineLength, lineLength
		if space := strings.LastIndexByte(text[:lineLength+1], ' '); space > 0 {
			end, next = space, space+1
		}
		logged, text = logged+text[:end]+"\n", text[next:]
	}
	return logged + text + "\n"
}

var escaper = strings.NewReplacer(" ", `\ `, "(", `\(`, "}", `\}`, `\`, `\\`, "\n", "\\\n")

func TestNamesSurviveLineBreaks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.StringMatching(`[a (}\\]{1,63}`), 1, 5).Draw(t, "names")
		var quoted, got []string
		for _, name := range names {
			quoted = append(quoted, `"`+escaper.Replace(name)+`"`)
		}
		n, err := Parse(wrap("{ALIAS :colnames (" + strings.Join(quoted, " ") + ") :last 7}"))
		if err != nil {
			t.Fatal(err)
		}
		for _, item := range n.List("colnames") {
			got = append(got, item.Word())
		}
		if !slices.Equal(got, names) || n.Int("last") != 7 {
			t.Fatalf("read %q", got)
		}
	})
}

func TestDepthIsBounded(t *testing.T) {
	if _, err := Parse(strings.Repeat("(", maxDepth+1) + strings.Repeat(")", maxDepth+1)); err == nil {
		t.Error("a tree past the limit was read")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("({QUERY :a <> :b (i 1 2) :c {CONST :constvalue 4 [ 1 0 -1 0 ] :location 3} :d \"x\\\ny\"})\n")
	f.Fuzz(func(t *testing.T, text string) {
		root, err := Parse(text)
		if err != nil {
			return
		}
		for n := range root.Structures() {
			n.Datum()
			for child := range n.Children() {
				child.Word()
			}
		}
		root.Format(func(Node) (string, bool) { return "", false })
		if again, _ := Parse(text); !root.Equal(again) {
			t.Error("two readings of one text differ")
		}
	})
}
