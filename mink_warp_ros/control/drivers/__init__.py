"""The robot's own controllers: who runs which joints, what each reports, and the goals it runs."""
