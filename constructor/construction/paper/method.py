"""The paper's method, as the pipeline takes it."""

from constructor.construction.design import Method, Steps
from constructor.construction.from_parts import designs_from_parts
from constructor.construction.paper.algorithm1 import algorithm1
from constructor.construction.paper.grid import grid
from constructor.construction.parts.parts import Parts, check_grid_size
from constructor.construction.problem import Problem


def _parts(problem: Problem) -> Parts:
    options, rows = problem.options, (problem.points, problem.dataset.y, problem.n_classes)
    return algorithm1(*rows, seed=options.seed, max_nodes=options.node_limit, jobs=options.jobs)


_STEPS = Steps(_parts, check_grid_size, (grid,))
METHOD = Method(lambda problem, _: designs_from_parts(problem, _STEPS), _STEPS)
