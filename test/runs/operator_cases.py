"""Lines of PyTorch that between them use every operator that zerocc imports.

A line's last statement gives a tensor or several. Its free names are the tensors below.
"""

import math
import re

import torch
from torch import nn

NORMAL = dict(
    x=(3, 4), y=(3, 4), z=(3, 4), v=(4,), u=(3,), s=(), col=(3, 1), m=(4, 5), sq=(4, 4), t=(2, 3, 4),
    r=(2, 4, 5), q=(2, 4, 5, 8), key=(2, 4, 5, 8), val=(2, 4, 5, 8), sound=(2, 4, 11), image=(2, 4, 7, 6),
    video=(2, 2, 4, 5, 3), w1=(6, 4, 3), w2=(6, 4, 3, 2), w3=(3, 2, 2, 3, 2), b=(6,), table=(7, 3),
)
FIXED = dict(
    # Every point at which an activation bends.
    k=torch.tensor([[-6.0, -3.0, -1.0, -0.5], [0.0, 0.5, 1.0, 3.0], [6.0, 30.0, -30.0, 0.25]]),
    p=torch.linspace(0.07, 0.93, 12).view(3, 4),
    tie=torch.tensor([[1.0, 2.0, 2.0, 0.0], [2.0, 2.0, 2.0, 2.0], [-1.0, 0.0, 1.5, -1.0]]),
    i=torch.tensor([2, 0, 2]),
    j=torch.tensor([[3, 0], [1, 2], [0, 1]]),
    n=torch.tensor([[7, -7, 0, 3], [-1, 5, -6, 2], [9, 4, -3, 1]]),
    c=torch.tensor([1, -100, 3]),
    mask=torch.tensor([[1, 0, 0, 1], [0, 0, 1, 0], [1, 1, 1, 0]]).bool(),
)

ARITHMETIC = """
x + y; x + 2; x + v; col + v; s + x; torch.add(x, y, alpha=3); n + x; n + 1; mask + mask
x - y; 2 - x; torch.subtract(x, v, alpha=2); torch.rsub(x, y, alpha=2); -x; -n
x * y; torch.multiply(x, s); n * n; x * mask; mask * mask
x / p; 2 / p; n / 2; torch.divide(x, p); torch.true_divide(x, p); p.reciprocal()
x.div(p, rounding_mode='floor'); x.div(p, rounding_mode='trunc'); n.div(2, rounding_mode='trunc')
n // 2; n // -3; x.detach() // 0.3; x % p; n % 3; n % -3; x.fmod(p); n.fmod(3)
k.abs(); n.abs(); k.sign(); k.sgn(); x.square()
x ** 2; x ** 3; p ** 0.5; p ** -0.5; p ** -2; p ** 1.7; p ** x; 2 ** x; n ** 2; k ** 0
torch.addcmul(x, y, z, value=2); torch.addcdiv(x, y, p, value=2); x.lerp(y, 0.3); x.lerp(y, p)
torch.maximum(tie, tie.flip(1)); torch.minimum(x, v); torch.max(x, y); torch.min(n, n.flip(0))
k.clamp(-1, 3); k.clamp(min=0); k.clamp_max(1); k.clamp_min(0.5); x.clip(-p, p); n.clamp(-2, 4)
k.floor(); k.ceil(); k.round(); k.trunc()
p.sqrt(); p.rsqrt(); x.exp(); x.exp2(); x.expm1(); p.log(); p.log1p(); p.log2(); p.log10()
torch.logaddexp(x, y); p.logit(); p.logit(0.2); torch.xlogy(x, p); x.erf()
x.sin(); x.cos(); p.tan(); p.asin(); p.acos(); x.atan(); torch.atan2(x, y); x.sinh(); x.cosh()
k == 1; n != 3; x < y; k <= 0.5; n > x; k >= 0; (k / k).isnan(); (1 / k.detach()).isinf()
(1 / k.detach()).isfinite(); (k.detach() / k.detach().relu()).nan_to_num(2, 3, 4)
torch.where(mask, x, y); torch.where(mask, x, 2.5); torch.where(mask, 1, 2); x.where(v > 0, s)
x.masked_fill(mask, -2); x.masked_fill(mask, s); n.masked_fill(mask, 5)
mask & (x > 0); mask | (x > 0); mask ^ (x > 0); ~mask; n & 6; n | 1; n ^ 5; ~n
torch.bitwise_and(n, 3); torch.bitwise_or(n, n.flip(0)); torch.bitwise_xor(mask, x > 0)
torch.logical_and(k, n); torch.logical_or(k, n); torch.logical_xor(k, mask); torch.logical_not(n)
k.asinh(); (p + 1).acosh(); p.atanh(); x.absolute().negative(); k.isclose(k.round(), 0.1, 0.25)
k.not_equal(1); k.less(1); k.less_equal(1); k.greater(1); k.greater_equal(1)
"""

ACTIVATIONS = """
k.relu(); F.relu6(k); F.leaky_relu(k); F.leaky_relu(k, 0.2); F.prelu(k, v); F.prelu(t, s[None])
F.threshold(k, 0.5, 2); F.gelu(k); F.gelu(k, approximate='tanh'); F.silu(k); F.mish(k); k.sigmoid()
F.logsigmoid(k); k.tanh(); F.elu(k); F.elu(k, 0.5); F.celu(k, 2); F.selu(k); F.softplus(k)
F.softplus(k, 2, 5); F.hardtanh(k); F.hardtanh(k, -3, 0.5); F.hardsigmoid(k); F.hardswish(k)
F.hardshrink(k); F.softshrink(k, 1); F.glu(x); F.glu(t, 0); F.softsign(k); F.tanhshrink(x)
torch.special.expit(x)
x.softmax(-1); t.softmax(1); k.log_softmax(1); t.log_softmax(0); x.masked_fill(mask, -inf).softmax(1)
F.dropout(x, 0.0); F.dropout(x, 0.5, training=False); F.dropout(x, 1.0); F.dropout2d(image, 0.0)
"""

REDUCTIONS = """
x.sum(); t.sum(1); t.sum((0, -1), keepdim=True); n.sum(0); mask.sum(); s.sum(); x.mean(); t.mean((0, 2))
x.var(); t.var(1, correction=0); x.std(1, keepdim=True); x.std(0, unbiased=False); torch.var_mean(x, 1)
torch.std_mean(t, (0, 1)); tie.max(); tie.min(); tie.max(1); tie.min(0, keepdim=True); tie.amax(1)
t.amin((0, 2)); n.max(); tie.argmax(); tie.argmax(1); x.argmin(0, keepdim=True); x.topk(2)
t.topk(2, 1, largest=False); mask.any(); mask.any(0); mask.all(1); n.all(); n.count_nonzero(1)
k.logsumexp(1); t.logsumexp((0, 2)); x.norm(); x.norm(1, 1); x.norm(3, 0); x.norm(inf, 1)
(x * 0).norm(); torch.linalg.norm(x); torch.linalg.norm(x, dim=1); F.normalize(x)
sound.cumsum(-1); n.cumsum(0); mask.cumsum(1); x.diff(); x.diff(dim=0, prepend=y[:1], append=z)
k.cumprod(1); x.prod(); t.prod(1, True); n.prod(0); x.sort(); t.sort(1, True); tie.sort(stable=True)
torch.bucketize(n, i[1:]); torch.bucketize(k.detach(), i[1:] / 2, right=True); torch.isin(n, j, invert=True)
x[:, :0].sum(1); n.argsort(0)
"""

LAYERS = """
F.linear(t, m.T); F.linear(t, y, u); F.linear(v, y, u); F.linear(x, v); x @ m; t @ r; t @ m; x @ r; v @ m
v @ r; x @ v; col @ v[None]; torch.mm(x, y.T); torch.bmm(t, r); torch.dot(v, v); torch.mv(x, v)
q @ key[:1].mT; torch.addmm(m[0], x, m); torch.addmm(m[:3], x, m, beta=2, alpha=0.5)
torch.baddbmm(s, t, r, beta=0); torch.baddbmm(m[:3], t, r, alpha=2); torch.outer(u, v)
F.bilinear(x, y[:, :3], w1, b); torch.einsum('bij,bjk->bki', t, r); torch.einsum('...i,i', t, v)
torch.einsum('ij,jk,i->k', x, m, u); torch.einsum('i,j->ij', u, v); torch.einsum('ij->', x)
sdpa(q, key, val); sdpa(q, key, val, is_causal=True); sdpa(q, key, val, scale=0.7); sdpa(t, t, t)
sdpa(q[:, :, :3], key, val); sdpa(q[:, :, :3], key, val, is_causal=True); sdpa(q, key, val[..., :6])
sdpa(q, key[:, :2], val[:, :2], is_causal=True, enable_gqa=True); sdpa(q, key, val, r[:, :, None])
sdpa(q, key, val, torch.ones(5, 5).tril().triu(-2).bool()); sdpa(q, key, val, m[:1] < 0.5)
sdpa(q, key, val, torch.ones(5, 5).tril(-1).bool())
F.layer_norm(t, (4,), v, v * 2); F.layer_norm(t, (3, 4), x, eps=0.1); F.rms_norm(t, (4,), v)
F.rms_norm(t, (3, 4), eps=0.1); F.group_norm(image, 2, v, v * 2); F.group_norm(sound, 1)
F.batch_norm(image, None, None, v, v * 2, True); F.batch_norm(x, n[0] / 2, n[0].abs() + 0.5, v)
F.instance_norm(image, weight=v); torch._weight_norm(w1, b[:, None, None]); torch._weight_norm(x, s, -1)
torch.inner(t, x); torch.tensordot(t, r, ([2, 0], [1, 0]))
"""

WINDOWS = """
F.conv1d(sound, w1, b); F.conv1d(sound, w1, None, 2, 2, 2); F.conv1d(sound[0], w1, padding='same')
F.conv1d(sound, w1[:4, :1], v, padding=2, groups=4); F.conv1d(sound, w1[:, :2], b, 4, groups=2)
F.conv2d(image, w2, b); F.conv2d(image, w2, None, (2, 1), (1, 2), (1, 2)); F.conv2d(image, w2, b, (3, 2))
F.conv2d(image, w2[:, :, :1, :1]); F.conv2d(image, w2, padding='same'); F.conv3d(video, w3, u, padding=1)
F.conv_transpose1d(sound, w1[:4], v, 2, 1, 1); F.conv_transpose2d(image, w2[:4], None, 2, 1, 1, 2, 2)
F.conv_transpose3d(video, w3[:2], stride=(1, 2, 1)); F.unfold(image, (2, 3), 2, 1, (1, 2))
F.max_pool1d(sound, 3, 2, 1); F.max_pool2d(image, 2); F.max_pool2d(image, 3, 2, 1, ceil_mode=True)
F.max_pool2d(image.round() + image * 0, 2, 1, dilation=2); F.max_pool3d(video, 2)
F.avg_pool1d(sound, 3); F.avg_pool2d(image, 3, 2, 1, True); F.avg_pool2d(image, 3, 2, 1, True, False)
F.avg_pool2d(image, 2, divisor_override=3); F.avg_pool3d(video, 2, 1)
F.adaptive_avg_pool1d(sound, 4); F.adaptive_avg_pool2d(image, 1); F.adaptive_avg_pool2d(image, (3, 9))
F.adaptive_avg_pool3d(video, 2); F.adaptive_max_pool1d(sound, 3); F.adaptive_max_pool2d(image, (2, 3))
F.adaptive_max_pool3d(video, 1); F.interpolate(sound, 7); F.interpolate(image, scale_factor=2)
F.interpolate(video, scale_factor=1.5); F.interpolate(sound, 15, mode='linear')
F.interpolate(image, (5, 9), mode='bilinear', align_corners=True)
F.interpolate(video, scale_factor=2, mode='trilinear'); F.interpolate(image, (9, 4), mode='bicubic')
F.interpolate(image, scale_factor=1.3, mode='bicubic'); F.interpolate(image, 8, None, 'bicubic', True)
"""

LOSSES = """
F.cross_entropy(x, c); F.cross_entropy(x, c, reduction='sum'); F.cross_entropy(x, c, reduction='none')
F.cross_entropy(x, i, ignore_index=0); F.cross_entropy(x, c, p[0].detach()); F.cross_entropy(v, i[0])
F.cross_entropy(x, c, p[0].detach(), label_smoothing=0.2); F.cross_entropy(x, p, label_smoothing=0.1)
F.cross_entropy(t, n[:2] % 3); F.nll_loss(x, c); F.nll_loss(t, n[:2] % 3, p[:, 0].detach(), reduction='none')
F.cross_entropy(F.linear(x, m.T, m[0]), c); F.cross_entropy((x @ m / 2).tanh() * 2, c)
F.cross_entropy((t @ m)[:, :-1].flatten(0, 1) * 3, n[0] % 5)
F.binary_cross_entropy(p, p.flip(0)); F.binary_cross_entropy(p, mask * 1.0, p[0].detach(), reduction='sum')
F.binary_cross_entropy_with_logits(k, p); F.binary_cross_entropy_with_logits(x, p, pos_weight=p[0].detach())
F.mse_loss(x, y); F.l1_loss(x, y, reduction='none'); F.smooth_l1_loss(x, y, beta=0.7)
F.huber_loss(x, y, delta=0.7); F.kl_div(x, p, reduction='batchmean')
F.kl_div(x, y, reduction='sum', log_target=True); F.soft_margin_loss(x, mask * 2.0 - 1)
F.margin_ranking_loss(x, y, mask * 2 - 1, 0.3); F.cosine_embedding_loss(x, y, i - 1, -0.9)
F.triplet_margin_loss(x, y, z, 2.0, swap=True); F.cosine_similarity(x, v); F.pairwise_distance(x, y, 1)
torch.cdist(t, sq); torch.cdist(x, y, 1)
"""

SHAPES = """
t.view(6, -1); t.reshape(4, 6); t.mT.reshape(-1); col.squeeze(); col.squeeze(0); x.unsqueeze(1)
x.unflatten(1, (2, 2)); x.view_as(y.T); x.reshape_as(y.T); x.T.contiguous(); t.flatten(1); t.ravel()
col.expand(2, -1, 4); v.broadcast_to(3, 4); s.expand_as(x); torch.broadcast_tensors(col, v)
torch.meshgrid(u, v, indexing='ij'); torch.meshgrid(u, v, indexing='xy'); t.permute(2, 0, 1)
t.transpose(0, -1); t.swapdims(0, 1); t.swapaxes(1, 2); x.t(); x.T; t.mT; t.movedim(0, 2)
t.moveaxis((0, 1), (2, 0)); x[1:]; x[:, -3:-1]; sound[..., 1::3]; x[:, ::2]; x[:, :99]; x.narrow(1, 1, 2)
x[1]; x[:, -1]; x[1, 2]; x.split(3, 1); t.chunk(2, -1); x.split([1, 3], 1); x.tensor_split(3, 1)
t.unbind(1); torch.cat([x, y]); torch.concat([x, col, n], 1); torch.concatenate([x[:, :0], y], -1)
torch.cat([x.new_zeros(0), x]); torch.stack([x, y], -1); torch.stack([s, s * 2]); x.repeat(2, 1, 3)
x.tile((2,)); x.repeat_interleave(2, 0); x.repeat_interleave(2); t.flip(0, 2); x.roll(1)
t.roll((1, -5), (1, 2)); F.pad(x, (1, 2)); F.pad(x, (-1, 2, 1, 0), value=3); F.pad(n, (0, 1), value=-100)
F.pad(sound, (2, 3), 'reflect'); F.pad(image, (1, 0, 2, 1), 'replicate'); F.pad(sound, (3, 1), 'circular')
torch.constant_pad_nd(x, (1, 0)); F.pixel_shuffle(image, 2); F.pixel_unshuffle(image[:, :, 1:], 3)
torch.hstack([x, col]); torch.hstack([v, s]); torch.vstack([x, v])
"""

INDEXING = """
F.embedding(j, table); F.embedding(i, table, padding_idx=2); x[i]; x[:, j]; x[i, i]; x[i - 3]; n[i]; mask[i]
t[j % 2, :, j]; image[:, j, j]; x.index_select(1, i); x.index_add(0, i, y, alpha=2)
x.index_copy(1, j[0], y[:, :2]); x.index_fill(1, i, 2.5); x.gather(1, j); x.gather(0, i[None]); n.gather(1, j)
x.take_along_dim(j, 1); x.take_along_dim(i); x.scatter(1, j, y[:, :2]); x.scatter(1, j, 2.5)
x.scatter_add(1, j // 2, y[:, :2]); x.index_put((i, i), u, accumulate=True); x.index_put((j[1],), v)
F.one_hot(j, 5); x.tril(); t.triu(1); mask.tril(-1); sq.diagonal(); t.diagonal(1, 1, 2); sound.unfold(2, 4, 3)
v.diag(-1); x.diag(1); x.diag_embed(); x.trace(); (x * 1).fill_diagonal_(2)
"""

CREATION = """
x + torch.zeros(4); torch.empty(4).fill_(2); torch.empty_like(x).fill_(s); x.new_empty(2).zero_()
x.new_zeros(2, 3); torch.zeros_like(n); torch.ones(2, 3); x.new_ones(()); torch.ones_like(mask)
torch.full((2,), 2.5); torch.full_like(n, 7); x.new_full((2, 2), -1); torch.scalar_tensor(3.5)
torch.arange(5); torch.arange(2, 11, 3); torch.arange(1, 0, -0.25); torch.linspace(-1, 2, 7); torch.eye(3, 4)
torch.tensor([[1.5, 2.0]]) * s; torch.tensor([1, 0, 2])[i]; torch.tensor([True, False]); torch.tensor(3)
k.long(); k.bool(); n.float(); mask.int(); x.double().float(); n.type_as(x); p.detach().bfloat16()
p.detach().half(); x.clone(); x[:]; x[...]; x * x.detach(); n.byte(); ~n.byte(); (n * 20).char()
"""

# Here `;` goes on within a line, so that each is one case.
WRITES = """
a = x.clone(); a += y; a *= 2; a.relu_(); a
a = x * 1; w = a.view(-1); a.mul_(y); w
a = x * 1; a[1] = v; a[:, ::2] *= s; a.T[1:3].add_(u); a
a = x.new_zeros(3, 6); a[:, 1:5] = x; a[0, 0] = s; a
a = x * 1; first, second = a[:, :2], a[:, 2:]; first.copy_(second.exp()); a, first
a = x * 1; a[mask] = 0; a
a = t * 1; a[:, mask] = s; a
a = x * 1; a[j[1]] = v; a[:, j[0]] += 1; a
a = x * 1; w = a.T.reshape(-1); w.mul_(2); a, w
a = x * 1; w = a.reshape(-1); w.mul_(2); a, w
a = x * 1; w = a.contiguous().to(a.dtype); w.add_(y); a
a = x * 1; w = a.to(a.dtype, copy=True); w.add_(y); a, w
a = x * 1; w = a.detach(); a.add_(y); w * a
a = x * 1; a.unsqueeze_(0); a.transpose_(1, 2); a.mul_(u); a
a = mask.clone(); a &= x > 0; a |= y > 1; a
a = torch.tensor([1.0, 2.0, 3.0]); a[1] = s; a
a = x * 1; a.masked_fill_(mask, 2).clamp_(max=1).scatter_add_(1, j, y[:, :2]); a
a = torch.no_grad()(lambda: x.view(-1) * y.view(-1))(); a[:4] *= v; a * x.view(-1)
a = torch.no_grad()(lambda: x.T)(); a.clone().detach() * y.T
a = image * 1; w = a.contiguous(memory_format=torch.channels_last); w.mul_(2); a, w
a = torch.autocast('cpu', enabled=False)(torch.no_grad()(lambda: x * y))(); a * x
a = torch.inference_mode()(lambda: x * y)(); a.clone() * x
a = torch.autocast('cpu', enabled=False)(lambda: x @ m)(); a
a = x * 1; torch.einsum('ij->ji', a).mul_(u); a
a = x * 1; w = torch.einsum('ij->ji', a); total = torch.einsum('ij->i', a); a.mul_(y); w, total
a = x * 1; b = v * 1; first, second = torch.broadcast_tensors(a, b); b.mul_(2); first.add_(y); a, second
a = u * 1; b = v * 1; grid = torch.meshgrid(a, b, indexing='ij'); a.mul_(2); b.add_(1); grid
a = x * 1; a[i] = y; a
a = x * 1; a[n % 3, n % 2] = y; a[:, i] += 1; a
x.scatter(1, n % 2, y), x.scatter(0, n % 3, y), x.scatter(1, n % 2, -2.5), n.scatter(1, n % 3, n * 2)
x.index_copy(0, i, y), x.index_fill(1, i, s), x.scatter(1, n % 2, y.masked_fill(mask, -inf)).exp()
"""

# Each has the mean and the standard deviation that follow it.
RANDOM = {
    "torch.rand(4096)": (0.5, 12**-0.5),
    "torch.rand_like(ones)": (0.5, 12**-0.5),
    "torch.empty(4096).uniform_(1, 3)": (2, 3**-0.5),
    "torch.randn(4096)": (0, 1),
    "torch.randn_like(ones) - torch.randn_like(ones)": (0, 2**0.5),
    "torch.empty(4096).normal_(2, 3)": (2, 3),
    "torch.randint(2, 5, (4096,))": (3, (2 / 3) ** 0.5),
    "torch.randint_like(ones, 2)": (0.5, 0.5),
    "torch.empty(4096).exponential_(2)": (0.5, 0.5),
    "torch.bernoulli(ones * 0.2)": (0.2, 0.4),
    "torch.empty(4096).bernoulli_(0.8)": (0.8, 0.4),
    "F.dropout(ones, 0.2)": (1, 0.5),
    "F.dropout(ones, 0.5) - F.dropout(ones, 0.5)": (0, 2**0.5),
    "F.dropout1d(ones.view(2, -1, 1), 0.2)": (1, 0.5),
}


def split(text):
    return [case for line in text.strip().splitlines() for case in line.split("; ")]


FAMILIES = {
    "arithmetic": split(ARITHMETIC),
    "activations": split(ACTIVATIONS),
    "reductions": split(REDUCTIONS),
    "layers": split(LAYERS),
    "windows": split(WINDOWS),
    "losses": split(LOSSES),
    "shapes": split(SHAPES),
    "indexing": split(INDEXING),
    "creation": split(CREATION),
    "writes": WRITES.strip().splitlines(),
}

F = nn.functional
NAMES = dict(torch=torch, F=F, inf=math.inf, sdpa=F.scaled_dot_product_attention)


class Case(nn.Module):
    """Each result is multiplied by a probe, whose gradient is then that result."""

    def __init__(self, code):
        super().__init__()
        self.code, self.names = code, set(re.findall(r"\w+", code))
        for name in sorted(self.names & {*NORMAL, *FIXED, "ones"}):
            value = torch.randn(NORMAL[name]) if name in NORMAL else FIXED.get(name, torch.ones(4096)).clone()
            setattr(self, f"_{name}", nn.Parameter(value) if value.is_floating_point() else nn.Buffer(value))
        self.probes = nn.ParameterList(torch.randn(result.shape) for result in self.results())

    def results(self):
        scope = NAMES | {name: getattr(self, f"_{name}") for name in self.names if hasattr(self, f"_{name}")}
        statements, _, last = self.code.rpartition("; ")
        exec(statements, scope)
        results = eval(last, scope)
        return [results] if isinstance(results, torch.Tensor) else list(results)

    def forward(self):
        return sum((result * probe).sum() for result, probe in zip(self.results(), self.probes, strict=True))


class Cases(nn.Module):
    def __init__(self, codes):
        super().__init__()
        torch.manual_seed(0)
        self.cases = nn.ModuleList(map(Case, codes))

    def forward(self, one):
        return sum(case() for case in self.cases) * one.mean()
