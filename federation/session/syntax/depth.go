package syntax

import pg "github.com/pganalyze/pg_query_go/v6"

// MaxDepth bounds how deep a statement's tree may be. The parser walks its tree
// on the C stack, where an overflow would end the process.
const MaxDepth = 1000

// nest is an open parenthesis, bracket or CASE. Its contents are a flat list of
// terms, divided by commas, AND, OR and the like.
type nest struct {
	isCase   bool
	chained  int // joins and set operations, which stack up across terms
	deepest  int // of the finished terms
	signs    int // operators and keywords of the current term
	inner    int // the deepest nest of the current term
	betweens int // BETWEENs that await their AND
}

func (n *nest) endTerm() {
	n.deepest, n.signs, n.inner = max(n.deepest, n.signs+n.inner), 0, 0
}

// depth returns a bound on the depth of a statement's tree, to within a small
// factor, without building it. A long flat list adds nothing.
func depth(tokens []token) int {
	stack := make([]nest, 1, 16)
	pop := func() int {
		top := &stack[len(stack)-1]
		top.endTerm()
		total := top.deepest + top.chained + 1
		if stack = stack[:len(stack)-1]; len(stack) > 0 {
			outer := &stack[len(stack)-1]
			outer.inner = max(outer.inner, total)
		}
		return total
	}
	for _, t := range tokens {
		switch top := &stack[len(stack)-1]; t.kind {
		case '(', '[', pg.Token_CASE:
			stack = append(stack, nest{isCase: t.kind == pg.Token_CASE})
		case ')', ']':
			for stack[len(stack)-1].isCase { // a column label that reads "case"
				pop()
			}
			if len(stack) > 1 {
				pop()
			}
		case pg.Token_END_P:
			if top.isCase {
				pop()
			}
		case pg.Token_JOIN, pg.Token_UNION, pg.Token_INTERSECT, pg.Token_EXCEPT:
			top.chained++
			top.endTerm()
		case pg.Token_BETWEEN:
			top.betweens++
			top.signs++
		case pg.Token_AND:
			if top.betweens > 0 {
				top.betweens--
			} else {
				top.endTerm()
			}
		case ',', pg.Token_OR, pg.Token_WHEN:
			top.endTerm()
		case pg.Token_IDENT, pg.Token_ICONST, pg.Token_FCONST, pg.Token_SCONST, pg.Token_PARAM, '.':
		default:
			top.signs++
		}
	}
	for len(stack) > 1 {
		pop()
	}
	return pop()
}
