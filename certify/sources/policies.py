"""A Stable-Baselines3 model or policy: its deterministic action, or for discrete actions the scores that choose one."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from certify.sources import modules
from certify.sources.draft import Draft
from checker.kernel import Array
from checker.readers.models.limits import require

CLASSES = "stable_baselines3.common.base_class.BaseAlgorithm", "stable_baselines3.common.policies.BasePolicy"


def save(model: Any, folder: Path) -> Draft:
    """A model with a `VecNormalize` takes the raw observation, and a policy always the one that `predict` takes."""
    import torch

    policy = getattr(model, "policy", model)
    wrapper = model.get_vec_normalize_env() if policy is not model else None
    wrapper = wrapper if wrapper is not None and wrapper.norm_obs else None
    observed, actions = policy.observation_space, policy.action_space
    given, taken = type(observed).__name__, type(actions).__name__
    require(given == "Box", f"the policy's observations must be a Box, not a {given}")
    require(taken in ("Box", "Discrete"), f"the policy's actions must be a Box or Discrete, not {taken}")
    known = any(hasattr(policy, part) for part in ("action_net", "actor", "q_net")) and not hasattr(
        policy, "lstm_actor"
    )
    require(known, f"a {type(policy).__name__} cannot be read; pass a model of PPO, A2C, SAC, TD3, DDPG or DQN")

    def constant(values: Any) -> Any:
        return torch.tensor(np.ravel(values), dtype=torch.float32, device=policy.device)

    class Action(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.policy = policy
            if wrapper is not None:
                self.mean = constant(wrapper.obs_rms.mean)
                self.deviation = constant(np.sqrt(wrapper.obs_rms.var + wrapper.epsilon))
            if taken == "Box":
                self.low, self.high = constant(actions.low), constant(actions.high)
                self.radius = (self.high - self.low) / 2

        def forward(self, x: Any) -> Any:
            if wrapper is not None:
                x = ((x - self.mean) / self.deviation).clamp(-wrapper.clip_obs, wrapper.clip_obs)
            y = _head(self.policy, x.reshape(1, *observed.shape))
            if taken == "Discrete":
                return y
            return self.low + (y + 1) * self.radius if policy.squash_output else y.maximum(self.low).minimum(self.high)

    modes = {part: part.training for part in policy.modules()}

    def restore() -> None:
        for part, mode in modes.items():
            part.training = mode

    try:
        action = Action().eval()
        draft = modules.save(action, constant(np.zeros(observed.shape))[None], folder)
    finally:
        restore()

    def run(point: Array) -> Array:
        x = point.reshape(observed.shape).astype(np.float32)
        try:
            chosen = policy.predict(x if wrapper is None else wrapper.normalize_obs(x), deterministic=True)[0]
            if taken == "Box":
                return np.ravel(chosen)
            scores = action(constant(point)[None])[0].detach().cpu().numpy()
        finally:
            restore()
        wins = scores[chosen] >= scores.max() - 1e-4 * abs(scores).max()
        require(wins, "the policy's action is not the one with the highest score")
        return scores

    bounded = np.maximum(abs(observed.low), abs(observed.high)) < 1e6
    box = np.stack([np.where(bounded, observed.low, -1), np.where(bounded, observed.high, 1)], -1)
    return draft._replace(run=run, box=box.reshape(-1, 2).tolist())


def _head(policy: Any, x: Any) -> Any:
    """The scores, or the action before it is clipped or stretched to its range. No distribution is built."""
    from stable_baselines3.common.preprocessing import preprocess_obs

    if hasattr(policy, "q_net"):
        return policy.q_net(x)
    if hasattr(policy, "action_net"):
        features = policy.pi_features_extractor(preprocess_obs(x, policy.observation_space, policy.normalize_images))
        mean = policy.action_net(policy.mlp_extractor.forward_actor(features))
        return mean.tanh() if policy.squash_output else mean
    actor = policy.actor
    if hasattr(actor, "latent_pi"):  # SAC
        return actor.mu(actor.latent_pi(actor.extract_features(x, actor.features_extractor))).tanh()
    return actor(x)
