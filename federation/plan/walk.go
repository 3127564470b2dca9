package plan

import "starcast/joinexec"

// Inputs returns the stages whose rows s reads, build sides included.
func (s *Stage) Inputs() (inputs []*Stage) {
	switch {
	case s.Exchange != nil:
		inputs = append(inputs, s.Exchange.Stages...)
	case s.Shared != nil:
		inputs = append(inputs, s.Shared.Stages...)
	case s.Companion != nil:
		inputs = s.Companion.Stages()
	default:
		inputs = append(inputs, s.Gather...)
	}
	for _, build := range s.Builds {
		if build.Broadcast != nil {
			inputs = append(inputs, build.Broadcast.Stages...)
		} else {
			inputs = append(inputs, build.Exchange.Stages...)
		}
	}
	return inputs
}

// Stages returns the stages whose rows are handed over to c.
func (c *Companion) Stages() (stages []*Stage) {
	for _, input := range c.Inputs {
		stages = append(stages, input.Stages...)
	}
	return stages
}

// Top returns the stages that the result comes from.
func (p *Plan) Top() []*Stage {
	if p.Finish != nil {
		return p.Finish.Stages()
	}
	return []*Stage{p.Root}
}

// Walk visits the stages and all that they read, each once, readers first.
func Walk(stages []*Stage, visit func(*Stage)) {
	seen := map[*Stage]bool{}
	var walk func([]*Stage)
	walk = func(stages []*Stage) {
		for _, stage := range stages {
			if !seen[stage] {
				seen[stage] = true
				visit(stage)
				walk(stage.Inputs())
			}
		}
	}
	walk(stages)
}

// Tracked returns the probe that ends a pipeline to preserve its build side, if
// there is one.
func Tracked(pipeline *joinexec.Pipeline) *joinexec.Probe {
	if n := len(pipeline.Steps); n > 0 && pipeline.Steps[n-1].Probe != nil && pipeline.Steps[n-1].Probe.Track {
		return pipeline.Steps[n-1].Probe
	}
	return nil
}
