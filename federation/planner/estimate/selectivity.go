package estimate

import "starcast/joinexec/expr"

// Shares of rows that pass a condition about which nothing more is known.
const (
	rangeShare   = 0.4
	patternShare = 0.1
	nullShare    = 0.05
	otherShare   = 0.5
)

// Selectivity estimates the share of rows for which all conditions are true.
func (s *Estimator) Selectivity(conditions ...*expr.Expr) float64 {
	share := 1.0
	for _, c := range conditions {
		share *= min(s.share(c), 1)
	}
	return share
}

func (s *Estimator) share(c *expr.Expr) float64 {
	switch c.Op {
	case expr.OpAnd:
		return s.Selectivity(c.Args...)
	case expr.OpOr:
		rest := 1.0
		for _, arg := range c.Args {
			rest *= 1 - s.Selectivity(arg)
		}
		return 1 - rest
	case expr.OpNot:
		return max(1-s.Selectivity(c.Args[0]), nullShare)
	case expr.OpIsNull:
		return nullShare
	case expr.OpAny:
		return float64(len(c.Args)-1) / s.Distinct(c.Args[0])
	case expr.OpOperator:
		switch c.Name {
		case "=":
			return 1 / max(s.Distinct(c.Args[0]), s.Distinct(c.Args[1]))
		case "<>", "!~~", "!~~*":
			return 1 - patternShare
		case "<", "<=", ">", ">=":
			return rangeShare
		case "~~", "~~*", "~", "~*":
			return patternShare
		}
	}
	return otherShare
}
