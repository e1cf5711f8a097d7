"""Losses whose gradients come with their values, in autograd and as custom operators.

A back end maps two tensors of scores, and further arguments, to the losses and the gradients of
their sum. The losses are added up, or else both gradients start with the batch axis.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Evaluated = tuple[Tensor, Tensor, Tensor]


def differentiable(
    operator: Any, evaluate: Callable[..., Evaluated], losses_of: Callable[..., Tensor]
) -> Callable[..., Tensor]:
    """`operator` is `evaluate` for PyTorch's compilers. `losses_of` gives the same losses by
    plain operations, and is called only for a second derivative."""

    def save(ctx: Any, inputs: tuple[Any, ...], gradients: Any) -> None:
        # All are saved, so that PyTorch notices if one is changed before a second derivative.
        ctx.save_for_backward(*gradients, *[own for own in inputs if isinstance(own, Tensor)])
        ctx.rest = inputs[2:]

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Evaluated) -> None:
        ctx.mark_non_differentiable(*output[1:])
        save(ctx, inputs, output[1:])

    def backward(ctx: Any, slope: Tensor, *_: Any) -> tuple[Any, ...]:
        d_nodes, d_edges, nodes, edges = ctx.saved_tensors[:4]
        found = _scaled(d_nodes, slope, nodes), _scaled(d_edges, slope, edges)
        if torch.is_grad_enabled():
            given = [own.detach() for own in found]
            found = _Gradients.apply(
                lambda *x: losses_of(*x, *ctx.rest), *given, slope, nodes, edges
            )  # type: ignore[no-untyped-call]
        return *found, *[None] * len(ctx.rest)

    def forward(ctx: Any, *arguments: Any) -> Tensor:
        value, *gradients = evaluate(*arguments)
        save(ctx, arguments, gradients)
        return value

    # `torch.func` takes neither an operator nor `forward`, and its own form is slower to call.
    eager = _function(forward=forward, backward=backward)
    transformed = _function(
        forward=lambda *arguments: evaluate(*arguments),
        setup_context=setup_context,
        backward=backward,
    )
    operator.register_autograd(backward, setup_context=setup_context)

    def losses(*arguments: Any) -> Tensor:
        if torch.compiler.is_compiling():
            return operator(*arguments)[0]
        if is_transformed():
            return transformed.apply(*arguments)[0]
        return eager.apply(*arguments)

    return losses


def is_transformed() -> bool:
    """Whether this runs under `torch.func`, whose tensors no kernel can read."""
    return torch._C._are_functorch_transforms_active()


def untransformed(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it on the tensors that `torch.func` has wrapped. The result has no gradient."""
    return _CONSTANT.apply(function, *arguments) if is_transformed() else function(*arguments)


def as_gradient(
    losses_of: Callable[..., Tensor], found: Evaluated, nodes: Tensor, edges: Tensor
) -> Tensor:
    """The gradient in `nodes` that was `found` for each example, as a function of both scores."""
    losses, d_nodes, d_edges = found
    given = d_nodes, d_edges.sum(0).to(edges), torch.ones_like(losses), nodes.clone(), edges
    return _Gradients.apply(losses_of, *given)[0]  # type: ignore[no-untyped-call]


def _function(**methods: Callable[..., Any]) -> Any:
    members = {name: staticmethod(own) for name, own in methods.items()}
    return type("Loss", (torch.autograd.Function,), members)


_CONSTANT = _function(
    forward=lambda function, *arguments: function(*arguments),
    setup_context=lambda ctx, _, found: ctx.mark_non_differentiable(
        *found if isinstance(found, tuple) else [found]
    ),
)


def by_autograd(losses_of: Callable[..., Tensor], *arguments: Any) -> Evaluated:
    """A back end, from losses in plain PyTorch."""
    device = "cpu" if arguments[0].is_meta else arguments[0].device.type
    # This turns autograd on again, even inside an operator. It needs tensors of its own.
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device, enabled=False):
        copies = [own.detach().clone() if isinstance(own, Tensor) else own for own in arguments]
        scores = [own.requires_grad_() for own in copies[:2]]
        found = losses_of(*copies)
        d_nodes, d_edges = torch.autograd.grad(found.sum(), scores, materialize_grads=True)
    return found.detach(), d_nodes.contiguous(), d_edges.contiguous()


def new_operator(
    name: str, function: Callable[..., Any], shapes: Callable[..., Any], schema: str | None = None
) -> Any:
    """`torch.compile` is told to leave it out of its CUDA graphs. A back end may copy to the CPU,
    and keeps plans and φ from call to call, which a replay would pass over."""
    tag = getattr(torch.Tag, "cudagraph_unsafe", None)  # from PyTorch 2.8
    options: dict[str, Any] = {} if tag is None else {"tags": (tag,)}
    operator = torch.library.custom_op(name, function, mutates_args=(), schema=schema, **options)
    operator.register_fake(shapes)
    return operator


def _scaled(gradient: Tensor, slope: Tensor, scores: Tensor) -> Tensor:
    """It is rounded last, or a gradient scaler could not save small half floats."""
    if slope.ndim:
        return (
            (gradient * slope.reshape(-1, *[1] * (gradient.ndim - 1)))
            .sum_to_size(scores.shape)
            .to(scores)
        )
    return (gradient * slope).to(scores)


class _Gradients(torch.autograd.Function):
    """Gradients that are known already, as a function of the slope and the scores."""

    @staticmethod
    def forward(losses_of: Any, d_nodes: Tensor, d_edges: Tensor, *inputs: Tensor) -> Any:
        return d_nodes.clone(), d_edges.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.losses_of = inputs[0]
        ctx.save_for_backward(*inputs[3:])

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        with torch.enable_grad():
            slope, *scores = inputs = [
                own.view_as(own) if own.requires_grad else own.detach().requires_grad_()
                for own in ctx.saved_tensors
            ]
            first = torch.autograd.grad(
                ctx.losses_of(*scores), scores, slope, create_graph=True, materialize_grads=True
            )
            product = (first[0] * slopes[0]).sum() + (first[1] * slopes[1]).sum()
        second = torch.autograd.grad(
            product, inputs, create_graph=torch.is_grad_enabled(), materialize_grads=True
        )
        return None, None, None, *second
