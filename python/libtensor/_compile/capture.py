# SPDX-License-Identifier: MIT
"""Capturing a call as a graph, and running the graph in place of the function."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from .. import _core
from .._autograd import grad
from .._core import Tensor
from .._errors import STATUS_ARGUMENT, parts_of
from .arguments import Arguments, with_tensors
from .bundle import Bundle, bundles_for
from .observe import Guard, Observer
from .results import Builder, Obstacle, Results
from .snapshot import Snapshot


class Graph(NamedTuple):
    handle: object
    guard: Guard
    output_count: int
    result: Builder
    gradients: list[tuple[Tensor, Builder]]  # the leaves whose gradients it sets or removes
    carried: list[Tensor]  # those whose old gradients are inputs
    written: set[Tensor]  # those whose old gradients' memory gets their new ones
    bundled_gradients: list[tuple[Bundle, Builder]]  # those that it sets, and that share an output
    bundled_carried: list[Bundle]  # those that it carries, and that share an input
    actions: list[Callable[[], None]]  # what schedulers do after its optimizers' steps
    detaches_inputs: bool

    def run(self, arguments: Arguments) -> Any:
        inputs = arguments.tensors
        given = list(map(_core.detach, inputs)) if self.detaches_inputs else inputs
        if self.carried:
            given = [*given, *[gradient_as_input(x, x in self.written) for x in self.carried]]
        packed = [each.pack(list(map(_core.grad, each.leaves))) for each in self.bundled_carried]
        given = [*given, *packed] if packed else given
        try:
            outputs = _core.graph_run(self.handle, given, self.output_count)
        except (IndexError, ValueError) as error:
            # The function would have cleared the old gradients. They must not look like new ones.
            if not (self.carried or self.bundled_carried or is_overlap(error)):
                self._remove_gradients()
            raise
        tensors = (*inputs, *arguments.containers, *outputs)
        for bundle, flat in zip(self.bundled_carried, packed, strict=True):
            for leaf, values in zip(bundle.leaves, bundle.views(flat), strict=True):
                _core.copy_(gradient_as_input(leaf, leaf in self.written), values)
        for leaf, gradient in self.gradients:
            _core.share_grad(leaf, gradient(tensors))
        for bundle, builder in self.bundled_gradients:
            for leaf, values in zip(bundle.leaves, bundle.views(builder(tensors)), strict=True):
                _core.set_grad(leaf, values)
        for action in self.actions:
            action()
        return self.result(tensors)

    def _remove_gradients(self) -> None:
        for leaf, _ in self.gradients:
            _core.share_grad(leaf, None)
        for bundle, _ in self.bundled_gradients:
            for leaf in bundle.leaves:
                _core.share_grad(leaf, None)


def is_overlap(error: Exception) -> bool:
    """
    Whether a graph has refused to start, because a tensor that it writes overlaps another. Only the
    eager ops can order such writes. Any other error may come after some of the run's writes.
    """
    parts = parts_of(error)
    if not parts or parts.status != STATUS_ARGUMENT or parts.reported_by:
        return False
    return "the graph writes" in parts.pieces[0]


def gradient_as_input(leaf: Tensor, is_written: bool) -> Tensor:
    """Before a graph writes a gradient, it is copied if the program still holds a view of it."""
    gradient = _core.grad(leaf)
    if not is_written:
        return gradient
    _core.share_grad(leaf, None)
    (_core.share_grad if _core.is_unique(gradient) else _core.set_grad)(leaf, gradient)
    return _core.grad(leaf)


class Gradients:
    """
    The leaves' gradients from before a capture. Each is replaced by a stand-in without values, so
    that a function which uses an old gradient fails. Otherwise its graph would go on using that
    one tensor at every run. Such a function is captured again, with the gradients carried into the
    graph as inputs.
    """

    def __init__(self, leaves: Iterable[Tensor]) -> None:
        self.saved = {leaf: grad(leaf) for leaf in leaves}
        self.stand_ins: dict[Tensor, Tensor | None] = {}
        self.is_complete = True
        self.inputs: dict[Tensor, Tensor] = {}
        self.carried: list[Tensor] = []
        self.bundles: list[Bundle] = []

    def replace(self) -> None:
        _core.capture_begin()
        try:
            for leaf, gradient in self.saved.items():
                _core.set_grad(leaf, gradient)
        finally:
            _core.capture_cancel()
        self.stand_ins = {leaf: grad(leaf) for leaf in self.saved}

    def carry(self, ports_taken: int) -> None:
        """Makes the gradients the graph's next inputs: first the plain ones, then the bundles."""
        present = {leaf: gradient for leaf, gradient in self.saved.items() if gradient is not None}
        self.bundles = bundles_for(present, ports_taken)
        bundled = [[present.pop(leaf) for leaf in bundle.leaves] for bundle in self.bundles]
        self.carried = list(present)
        self.inputs = {leaf: _core.capture_input_like(x) for leaf, x in present.items()}
        for bundle, parts in zip(self.bundles, bundled, strict=True):
            size, first = sum(x.numel() for x in parts), parts[0]
            flat = _core.capture_input_like(_core.empty(size, first.dtype, first.device))
            self.inputs.update(zip(bundle.leaves, bundle.views(flat), strict=True))
        for leaf, gradient in self.inputs.items():
            _core.share_grad(leaf, gradient)
            self.stand_ins[leaf] = grad(leaf)

    def write_back(self, changed: dict[Tensor, Tensor | None]) -> set[Tensor]:
        """
        Has the graph store the new values of carried gradients in the old ones' memory. Takes those
        leaves out of `changed`, and returns them.
        """
        written = set()
        for leaf, old in self.inputs.items():
            new = changed.get(leaf)
            if new is not None:
                _core.copy_(old, new)
                del changed[leaf]
                written.add(leaf)
        return written

    def add(self, leaf: Tensor) -> None:
        """Adds a leaf that is first found during the capture, too late to be given a stand-in."""
        if leaf not in self.saved:
            self.saved[leaf] = self.stand_ins[leaf] = grad(leaf)
            self.is_complete &= self.saved[leaf] is None

    def changed(self) -> dict[Tensor, Tensor | None]:
        now = {leaf: grad(leaf) for leaf in self.saved}
        return {leaf: new for leaf, new in now.items() if differ(new, self.stand_ins[leaf])}

    def explain(self, error: BaseException) -> bool:
        """Whether `error` is what an op raises for a stand-in. This abandons the capture."""
        stand_in = next((x for x in self.stand_ins.values() if x is not None), None)
        parts = parts_of(error)
        if stand_in is None or parts is None:
            return False
        _core.capture_cancel()
        _core.capture_begin()
        try:
            _core.clone(_core.detach(stand_in))
        except RuntimeError as refusal:
            return parts.has_cause_of(refusal)
        return False

    def restore(self) -> None:
        for leaf, gradient in self.saved.items():
            if _core.requires_grad(leaf):
                _core.share_grad(leaf, gradient)


def differ(a: Tensor | None, b: Tensor | None) -> bool:
    return a is not b if a is None or b is None else not _core.is_alias_of(a, b)


def placeholder_for(x: Tensor) -> Tensor:
    if _core.is_quantized(x):
        raise Obstacle("an argument is quantized (let the function refer to it)")
    placeholder = _core.capture_input_like(x)
    _core.set_requires_grad(placeholder, _core.requires_grad(x))
    return placeholder


def passes_gradient(x: Tensor) -> bool:
    """Whether a backward pass from `x` works. Trying one spoils the leaves' gradients."""
    try:
        _core.backward(x, _core.detach(x), True)
    except RuntimeError:
        return False
    return True


def check_histories(outputs: list[Tensor], observer: Observer) -> None:
    """
    Refuses results that a gradient could pass through, since a graph's results have no history.
    A history that the function's own backward pass has used up does not count.
    """
    recorded = list(filter(_core.requires_grad, outputs))
    if recorded and observer.touches_gradients:
        for leaf in observer.leaves:
            _core.set_grad(leaf, None)
        recorded = list(filter(passes_gradient, recorded))
    if recorded:
        raise Obstacle("a gradient can pass through its result (call it within lt.no_grad())")


def record(
    function: Callable[..., Any],
    arguments: Arguments,
    observer: Observer,
    gradients: Gradients,
    carries: bool,
) -> Graph:
    inputs = [placeholder_for(x) for x in arguments.tensors]
    if carries:
        gradients.carry(len(inputs))
    args, kwargs = with_tensors(
        (arguments.args, arguments.kwargs), lambda x: inputs[arguments.positions[id(x)]]
    )
    result = observer.run(function, arguments, args, kwargs)
    if obstacle := observer.obstacle(arguments):
        raise Obstacle(obstacle)
    after = Arguments(args, kwargs)
    if after.key != arguments.key or list(after.positions) != list(map(id, inputs)):
        raise Obstacle("it changes a list or a dict that it is given, or an argument's history")
    results = Results(after, observer.state, list(gradients.inputs.values()))
    changed = gradients.changed() if observer.touches_gradients else {}
    written = gradients.write_back(changed)
    bundled = [
        (bundle, results.for_bundle(bundle, [changed.pop(leaf) for leaf in bundle.leaves]))
        for bundle in bundles_for(changed, len(inputs) + len(gradients.carried))
    ]
    setters = [(leaf, results.for_gradient(gradient)) for leaf, gradient in changed.items()]
    builder = results.for_value(result)
    check_histories(results.outputs, observer)
    return Graph(
        _core.capture_end(results.outputs),
        observer.guard(),
        len(results.outputs),
        builder,
        setters,
        gradients.carried,
        written,
        bundled,
        gradients.bundles,
        observer.steps.actions,
        any(map(_core.requires_grad, inputs)),
    )


def capture(
    function: Callable[..., Any],
    arguments: Arguments,
    leaves: Collection[Tensor],
    undo: bool,
    carries: bool = False,
) -> Graph:
    """
    Captures one call. `leaves` are the tensors whose gradients the function is known to touch. A
    capture that fails raises Obstacle or the function's own exception. The variables that the
    function has set are then restored, if `undo` is true or if an error changed its course.
    """
    gradients = Gradients(leaves)
    observer = Observer(gradients.add)
    try:
        gradients.replace()
        _core.capture_begin()
        graph: Graph | None = record(function, arguments, observer, gradients, carries)
    except BaseException as error:
        if undo or observer.op_objected or not isinstance(error, Obstacle):
            put_back(observer.state.snapshot, undo)
        if carries or not gradients.explain(error):
            raise
        graph, carries = None, True
    finally:
        _core.capture_cancel()
        if leaves or observer.touches_gradients:  # another thread may be adding to them
            gradients.restore()
    if graph is None or (observer.touches_gradients and not gradients.is_complete):
        return capture(function, arguments, gradients.saved, undo, carries)
    return graph


class StateLost(RuntimeError):
    """A failed capture may have left a variable changed, so running the function is not safe."""


def put_back(snapshot: Snapshot, even_among_threads: bool) -> None:
    if even_among_threads or threading.active_count() == 1:
        snapshot.restore()
        return
    for variable, _ in snapshot.changes():
        raise StateLost(
            f"compile: {variable} changed during a capture that failed, and cannot be put back, "
            "since another thread may have set it"
        )
