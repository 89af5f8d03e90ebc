"""Pure torch building blocks. Nothing here knows of RecBole."""
