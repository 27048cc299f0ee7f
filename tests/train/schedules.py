"""The learning rate at each step of a plan."""

import torch


def learning_rates(plan):
    optimiser = torch.optim.SGD([torch.zeros(1)], plan.learning_rate)
    scheduler, rates = plan.scheduler(optimiser), []
    for _ in range(plan.steps):
        rates.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        scheduler.step()
    return rates
