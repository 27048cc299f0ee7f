"""A simulated lab: labelled videos of a few wafers in one chamber."""

from rheedd.label.label_file import Label, write_labels
from rheedd.sim.scene import clear_scene
from rheedd.sim.video import simulate_video

RPM = 3
FPS = 18


def make_wafer(folder, number, surface="2x1", seconds=21):
    scene = clear_scene(1, surface, number)
    rpm, zero_frame = RPM * (-1) ** number, 20 + 7 * number
    video = folder / f"w{number}" / f"{surface}.mp4"
    video.parent.mkdir(parents=True, exist_ok=True)
    simulate_video(
        video, scene, lambda time_s: 6 * rpm * (time_s - zero_frame / FPS), seconds, width=192, height=180
    )
    return Label(video, f"w{number}", zero_frame, rpm, scene.wafer.surface.period_deg)


def make_lab(folder, wafers, surface="2x1"):
    labels = [make_wafer(folder, number, surface) for number in range(wafers)]
    write_labels(folder / "labels.csv", labels)
    return labels
