"""Small robot files for the loader's tests."""

import mujoco

LIMIT = '<limit lower="-3" upper="3" velocity="2" effort="1"/>'


def joint(name, parent, child, kind="revolute", inside=LIMIT):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}{inside}</joint>'


def robot(links, *parts):
    """`links` names the empty links."""
    empty = "".join(f'<link name="{name}"/>' for name in links.split())
    return f'<robot name="sample">{empty}{"".join(parts)}</robot>'


def mesh_robot(reference, role="collision", attributes=""):
    mesh = f'<geometry><mesh filename="{reference}" {attributes}/></geometry>'
    return robot("", f'<link name="a"><{role}>{mesh}</{role}></link>')


def at(model, qpos=None):
    data = mujoco.MjData(model)
    if qpos is not None:
        data.qpos = qpos
    mujoco.mj_forward(model, data)
    return data


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
