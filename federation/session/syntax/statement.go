// Package syntax splits a client's text into statements, says what kind each is
// and where a query sits inside it, and refuses the kinds that clients may not
// run. It resolves no names, and never rewrites a query: it only cuts text.
package syntax

import (
	"errors"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"

	"starcast/internal/sqlerr"
)

// Kind says what a session has to do about a statement.
type Kind uint8

// The kinds of statement.
const (
	Other      Kind = iota // needs nothing but relaying
	Select                 // returns the rows of Query
	Store                  // puts the rows of Query, if any, in a cursor or temp table
	CopyOut                // COPY ... TO STDOUT
	Explain                // explains Inner
	Prepare                // names Inner
	Execute                // runs the prepared statement Name
	Deallocate             // frees the prepared statement Name, or all if it is empty
	Fetch                  // FETCH or MOVE in the portal Name
	Close                  // closes the portal Name, or all if it is empty
	DiscardAll             //
	Begin                  //
	End                    // COMMIT or ROLLBACK
	Savepoint              // SAVEPOINT, RELEASE or ROLLBACK TO
)

// Statement is one statement of a client's text.
type Statement struct {
	Kind Kind
	// Text is the statement with its comments and without its semicolon. Offset
	// counts the characters of the client's text before it.
	Text   string
	Offset int32
	// Refusal says why clients may not run the statement.
	Refusal error

	// Query is the statement's SELECT, if it may read a table or cast to a domain. It is
	// Text with the rest blanked out, so that positions and hints stay as they
	// are. Before + q + After is the statement with another SELECT q in its place.
	Query, Before, After string
	// Literals are listed only if Query is the whole of Text.
	Literals []Literal
	// WholeTable marks COPY table TO, whose Query is not the client's text.
	WholeTable bool
	// Targets are the quoted names of the tables that the statement writes.
	Targets []string
	// Locks marks FOR UPDATE and its kin.
	Locks bool
	// Catalogs marks a statement that names a system catalog.
	Catalogs bool
	// ReadsClock marks a statement with a literal that may be 'now' or its kin,
	// which take their value when the statement is parsed.
	ReadsClock bool
	// Configures marks a statement that calls set_config.
	Configures bool
	// Settings are the names, in lower case, that SET or set_config spell out.
	Settings []string

	// Name is that of a cursor or prepared statement, or a savepoint command's own.
	Name  string
	Inner *Statement
	// Arguments is the text after the name in EXECUTE.
	Arguments string
	// Options are those of EXPLAIN or COPY. One given without a value is "true".
	Options map[string]string
}

// DeclaresCursor reports whether the statement is a DECLARE.
func (s *Statement) DeclaresCursor() bool { return s.Kind == Store && s.Name != "" }

// MaxLength bounds a client's text, in bytes. Its tokens and tree can take a
// hundred times as much memory.
const MaxLength = 4 << 20

// Split returns the statements of text, leaving out the empty ones. It fails on
// text that is malformed, too long or nested too deeply, though it leaves the
// syntax of a lone plain SELECT for the server to check.
func Split(text string) ([]*Statement, error) {
	if len(text) > MaxLength {
		return nil, sqlerr.New(sqlerr.ProgramLimitExceeded, "statement of %d bytes exceeds the limit of %d", len(text), MaxLength).
			WithHint("Pass long lists as array parameters, or COPY them into a temporary table.")
	}
	scan, err := pg.Scan(text)
	if err != nil {
		return nil, syntaxError(err, 0)
	}
	pieces := cut(text, scan.Tokens)
	for _, p := range pieces {
		if depth(p.tokens) > MaxDepth {
			return nil, sqlerr.New(sqlerr.StatementTooComplex, "statement is nested too deeply").
				WithDetail("The limit is %d levels of parentheses, operators, joins and set operations.", MaxDepth)
		}
	}
	if len(pieces) > 1 {
		// As in PostgreSQL, a syntax error anywhere stops all of the statements.
		whole, err := pg.SplitWithParser(text, false)
		if err != nil {
			return nil, syntaxError(err, 0)
		}
		if len(whole) < len(pieces) {
			// Only the body of a function holds semicolons outside parentheses.
			return nil, readOnly("CREATE FUNCTION")
		}
	}
	statements := make([]*Statement, len(pieces))
	for i, p := range pieces {
		var node *pg.Node
		if !p.plainSelect() {
			tree, err := pg.Parse(p.text)
			if err != nil {
				return nil, syntaxError(err, p.offset)
			}
			node = tree.Stmts[0].Stmt
		}
		statements[i] = p.classify(node)
	}
	return statements, nil
}

func syntaxError(err error, offset int32) error {
	failure, ok := errors.AsType[*parser.Error](err)
	if !ok {
		return err
	}
	e := &sqlerr.Error{Code: sqlerr.SyntaxError, Message: failure.Message, Routine: failure.Funcname}
	if failure.Cursorpos > 0 {
		e.Position = offset + int32(failure.Cursorpos)
	}
	return e
}

// cut divides text at the semicolons outside parentheses.
func cut(text string, scanned []*pg.ScanToken) []piece {
	var pieces []piece
	var tokens []token
	start, level, offset := 0, 0, 0
	finish := func(end int) {
		if len(tokens) > 0 {
			pieces = append(pieces, piece{text[start:end], int32(offset), tokens})
		}
		offset += utf8.RuneCountInString(text[start:end]) + 1
		start, tokens = end+1, nil
	}
	for _, s := range scanned {
		t := token{kind: s.Token, start: int(s.Start) - start, end: int(s.End) - start, level: level}
		switch {
		case t.kind == pg.Token_C_COMMENT || t.kind == pg.Token_SQL_COMMENT:
			continue
		case t.kind == ';' && level == 0:
			finish(int(s.Start))
			continue
		case t.kind == '(':
			level++
		case t.kind == ')':
			level--
			t.level = level
		case s.KeywordKind != pg.KeywordKind_NO_KEYWORD && len(tokens) > 0 && tokens[len(tokens)-1].kind == '.':
			t.kind = pg.Token_IDENT
		}
		tokens = append(tokens, t)
	}
	finish(len(text))
	return pieces
}

// quote spells a possibly qualified name, skipping its empty parts.
func quote(parts ...string) string {
	var quoted []string
	for _, part := range parts {
		if part != "" {
			quoted = append(quoted, `"`+strings.ReplaceAll(part, `"`, `""`)+`"`)
		}
	}
	return strings.Join(quoted, ".")
}
