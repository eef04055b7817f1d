"""An ordinary training script that knows nothing of trainmake. It fits a sine."""

import torch
from model import network

torch.manual_seed(0)
model = network()
optimizer = torch.optim.Adam(model.parameters(), 0.02)
angles = torch.linspace(-3, 3, 200)[:, None]
for _ in range(500):
    optimizer.zero_grad()
    loss = (model(angles) - angles.sin()).square().mean()
    loss.backward()
    optimizer.step()
torch.save({"model_state_dict": model.state_dict(), "loss": loss.item()}, "trained.pt")
