"""SHIM"""

from steinerscale.logs.reruns import recognising
from steinerscale.running.prepare.checks import check_one_model_each as check_one_model_each
from steinerscale.running.prepare.checks import check_served_models as check_served_models
from steinerscale.running.prepare.checks import served_source as served_source
from steinerscale.running.prepare.grid import Pins as Pins
from steinerscale.running.prepare.grid import resolve_model as resolve_model


def logged_dtypes(catalog, model):  # type: ignore[no-untyped-def]
    return recognising.logged_dtypes(catalog, model.record)
